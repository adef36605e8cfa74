output "needs" {
  description = "The functions with their secrets, the schedules, the ledger's life, the archive, and the table and bucket if the config names them."
  value = {
    functions          = local.functions
    people             = local.people
    kinds              = local.kinds
    routes             = local.routes
    paused             = local.paused
    version            = local.product.version
    has_source_metrics = try(local.switches[lower(trimspace(local.config.monitor.per_source_metrics))], true)
    schedules          = local.schedules
    variables          = setintersection(var.environment_names, local.references[*].text)
    sources            = keys(local.sources)
    orgs               = distinct(values(local.org_of))
    table              = local.table
    quarantine         = local.quarantine
    ledger_days        = local.ledger_days
    archive            = local.archive
    has_destination    = local.loki != null || local.otlp != null || local.has_archive
  }

  precondition {
    condition     = length(local.problems) == 0
    error_message = "${var.config_file} cannot be deployed:\n${join("\n", formatlist("- %s", local.problems))}"
  }
}
