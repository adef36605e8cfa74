# Which references each function resolves, and so which secrets it may read.

locals {
  escape    = "/[$][$][{]/"
  reference = "[$][{]([^}0-9][^}]*)[}]" # One that starts with a digit is a group in a `replacement`.

  # As JSON, since the language cannot walk a tree. `state`, `quarantine` and the rest of `archive` are absent: the
  # deployment replaces them, or reads them at plan time.
  settings = merge(concat(
    [{ quarantine_key = { block = "quarantine_key", key = "quarantine_key", json = jsonencode(local.quarantine_key) } }],
    [{ "archive.signing_key" = { block = "archive", key = "signing_key", json = jsonencode(local.signing_key) } }],
    flatten([
      for name, block in { loki = local.loki, "loki.read" = try(local.loki.read, null), otlp = local.otlp } : [
        for key, value in try(merge(block), {}) : { "${name}.${key}" = { block = name, key = key, json = jsonencode(value) } }
        if "${name}.${key}" != "loki.read"
      ]
    ]),
    flatten([
      for section, blocks in { orgs = local.orgs, sources = local.sources } : [
        for name, block in blocks : [
          for key, value in try(merge(block), {}) :
          { "${section}.${name}.${key}" = { block = "${section}.${name}", key = key, json = jsonencode(value) } }
        ]
      ]
    ]),
  )...)

  references = flatten([
    for path, setting in local.settings : [
      for match in regexall(local.reference, replace(setting.json, local.escape, "")) : {
        text      = match[0]
        path      = path
        block     = setting.block
        key       = setting.key
        secret    = try(regex("^aws-sm:([\\w/+=.@:-]+)(?:#.*)?$", match[0])[0], null)
        parameter = try(regex("^aws-ssm:([\\w/.:-]+)$", match[0])[0], null)
        is_aws    = startswith(match[0], "aws-")
        is_local  = contains(var.environment_names, match[0]) || var.has_layers && startswith(match[0], "file:/opt/")
      }
    ]
  ])

  # The audit reads every source again, and it alone queries Loki.
  blocks_of = {
    for function, names in local.sources_of :
    function => flatten([
      "loki", "otlp", "archive", "quarantine_key", local.kinds[function].binary == "audit" ? ["loki.read"] : [],
      [for name in names : ["sources.${name}", try("orgs.${local.org_of[name]}", [])]],
    ])
  }
  # Where the monitor sends its lines.
  health_block = local.loki != null ? "loki" : "otlp"
  references_of = merge(
    { for function, blocks in local.blocks_of : function => concat(
      [for it in local.references : it if contains(blocks, it.block)],
      [for it in local.of_outline : it if local.kinds[function].binary == "audit"],
    ) },
    { monitor = concat(local.of_outline, [for it in local.references : it if it.block == local.health_block]) },
  )
  # Those that say which feeds there are, and when they are due.
  of_outline = [for it in local.references : it if startswith(it.block, "sources.") && contains(local.product.outline, it.key)]

  functions = { for function in keys(local.references_of) : function => local.grants[function] }
  people    = { for person in ["reader", "operator"] : person => local.grants[person] }
  grants = {
    for holder, references in merge(local.references_of, { reader = local.of_outline, operator = local.references }) : holder => {
      secrets    = sort(distinct(compact(references[*].secret)))
      parameters = sort(distinct(compact(references[*].parameter)))
    }
  }

  reference_problems = distinct([
    for it in flatten(values(local.references_of)) : (
      it.is_aws
      ? "${it.path}: this is not the name or ARN of one secret or parameter; correct it"
      : "${it.path}: Lambda has neither your environment variables nor your files; use $${aws-sm:NAME} or $${aws-ssm:NAME}, or write the value itself if it is no secret"
    ) if it.secret == null && it.parameter == null && !it.is_local
  ])
}
