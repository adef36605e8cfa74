# Which references each function resolves, and so which secrets it may read.

locals {
  escape    = "/[$][$][{]/"
  reference = "[$][{]([^}0-9][^}]*)[}]" # One that starts with a digit is a group in a `replacement`.

  # The keys of a source that the monitor resolves.
  outline = ["org", "every", "stall_after", "expect_every", "event_types", "exclude", "objects", "topics"]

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
        path      = path
        block     = setting.block
        key       = setting.key
        secret    = try(regex("^aws-sm:([\\w/+=.@:-]+)(?:#.*)?$", match[0])[0], null)
        parameter = try(regex("^aws-ssm:([\\w/.:-]+)$", match[0])[0], null)
        is_aws    = startswith(match[0], "aws-")
      }
    ]
  ])

  # The audit reads every source again, and it alone queries Loki.
  blocks_of = {
    for function, names in merge(local.sources_of, local.has_audit ? { audit = keys(local.sources) } : {}) :
    function => flatten([
      "loki", "otlp", "archive", "quarantine_key", function == "audit" ? ["loki.read"] : [],
      [for name in names : ["sources.${name}", try("orgs.${local.org_of[name]}", [])]],
    ])
  }
  # Where the monitor sends its lines.
  health_block = local.loki != null ? "loki" : "otlp"
  references_of = merge(
    { for function, blocks in local.blocks_of : function => [for it in local.references : it if contains(blocks, it.block)] },
    {
      monitor = [
        for it in local.references : it
        if it.block == local.health_block || (startswith(it.block, "sources.") && contains(local.outline, it.key))
      ]
    },
  )

  functions = {
    for function, references in local.references_of : function => {
      secrets    = sort(distinct(compact(references[*].secret)))
      parameters = sort(distinct(compact(references[*].parameter)))
    }
  }

  reference_problems = distinct([
    for it in flatten(values(local.references_of)) : (
      it.is_aws
      ? "${it.path}: this is not the name or ARN of one secret or parameter; correct it"
      : "${it.path}: Lambda has neither your environment variables nor your files; use $${aws-sm:NAME} or $${aws-ssm:NAME}, or write the value itself if it is no secret"
    ) if it.secret == null && it.parameter == null
  ])
}
