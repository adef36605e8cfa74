# Whether the audit is scheduled.

locals {
  # Null unless `audit` is a single word.
  audit_switch = try(lower(trimspace(local.config.audit)), null)
  audit_block  = try(merge(local.config.audit), {})

  # OTLP cannot be read back.
  has_audit = try(local.switches[local.audit_switch], true) && (local.loki != null || local.has_archive)

  audit_problems = concat(
    try(local.config.audit, null) == null || can(keys(local.config.audit)) || can(local.switches[local.audit_switch])
    ? [] : ["audit: the function is made at plan time; write true, false, or `key: value` lines such as `every: 1h`"],
    [
      # The schedule has its own complaint.
      for key, value in local.audit_block : "audit.${key}: this block takes no references; write the value itself"
      if can(regex(local.reference, jsonencode(value))) && !(key == "every" && local.has_audit)
    ],
  )
}
