# Reads a tidemark.yaml and says what must be deployed for it. It uses no provider.

terraform {
  required_version = ">= 1.6"
}

variable "config_file" {
  description = "The path of the tidemark.yaml."
  type        = string
}

variable "feed_schedules" {
  description = "Further schedules, by the feed's key."
  type        = map(string)
  default     = {}
}

variable "not_secret" {
  description = "Settings whose names only look like a secret's."
  type        = set(string)
  default     = []
}

variable "own_functions" {
  description = "The sources that have functions of their own."
  type        = set(string)
  default     = []
}

variable "environment_names" {
  description = "The further variables that the functions have."
  type        = set(string)
  default     = []
}

variable "has_layers" {
  description = "Whether the functions have files under /opt."
  type        = bool
  default     = false
}

locals {
  # The product's tests write it from the config's types.
  product  = jsondecode(file("${path.module}/product.json"))
  switches = { "true" = true, yes = true, on = true, "false" = false, no = false, off = false }

  # Every look-up below is tolerant, so that a mistake ends in `problems` and not in an error about this module.
  config  = yamldecode(file(var.config_file))
  loki    = try(local.config.loki, null)
  otlp    = try(local.config.otlp, null)
  orgs    = try(merge(local.config.orgs), {})
  sources = try(merge(local.config.sources), {})

  type_of = { for name, source in local.sources : name => try(trimspace(source.type), "") }
  org_of = {
    for name, source in local.sources : name => try(coalesce(source.org), one(keys(local.orgs)), "")
    if try(local.product.types[local.type_of[name]].has_org, false)
  }

  quarantine_key = try(local.config.quarantine_key, null)

  table      = try(regex("^dynamodb://([\\w.-]+)/*$", local.config.state)[0], null)
  bucket_url = "^s3://(?P<bucket>[a-z0-9.-]+)(?:/+(?P<prefix>[^$*?]*?))?/*$"
  quarantine = try(regex(local.bucket_url, local.config.quarantine), null)

  problems = concat(
    length(local.sources) == 0 ? ["sources: there is nothing to poll; add a source"] : [],
    [
      for name, type in local.type_of :
      "sources.${name}.type: write one of ${join(", ", keys(local.product.types))}"
      if !contains(keys(local.product.types), type)
    ],
    [
      for name, org in local.org_of :
      "sources.${name}.org: the org's secrets are granted at plan time; write the name of an entry under `orgs:`"
      if !contains(keys(local.orgs), org)
    ],
    # A misspelt block would plan the removal of what it stands for.
    [
      for key in setsubtract(try(keys(local.config), []), local.product.keys) :
      "${split(":", key)[0]}: there is no such key; use one of ${join(", ", local.product.keys)}"
    ],
    local.function_problems,
    local.preset_problems,
    local.schedule_problems,
    local.ledger_problems,
    local.archive_problems,
    local.audit_problems,
    local.reference_problems,
    local.literal_problems,
  )
}
