# Which function serves each source.

locals {
  # A function's name has no `.`, and its role's has room for 16 characters of this.
  short_name = {
    for name in var.own_functions :
    name => can(regex("^[\\w-]{1,16}$", name)) ? name : "${substr(replace(name, ".", "-"), 0, 9)}-${substr(sha256(name), 0, 6)}"
  }
  binary_of   = { for name, type in local.type_of : name => replace(type, "_", "-") }
  function_of = { for name, binary in local.binary_of : name => try("source-${local.short_name[name]}", binary) }
  # The audit needs a source's secrets too, so one with a function of its own has two.
  auditor_of = { for name in keys(local.sources) : name => try("audit-${local.short_name[name]}", "audit") if local.has_audit }

  routes = concat(
    [for name, function in local.function_of : { job = "backfill", source = name, function = function }],
    [for name, function in local.auditor_of : { job = "audit", source = name, function = function }],
  )
  sources_of = { for route in local.routes : route.function => route.source... }
  kinds = merge({ monitor = { binary = "monitor", source = null } }, {
    for function, names in local.sources_of : function => {
      binary = contains(values(local.auditor_of), function) ? "audit" : local.binary_of[names[0]]
      source = contains(var.own_functions, names[0]) ? names[0] : null
    }
  })

  paused = [for name, source in local.sources : name if try(local.switches[lower(trimspace(source.paused))], false)]

  function_problems = [
    for name in setsubtract(var.own_functions, keys(local.sources)) :
    "own_functions[\"${name}\"]: the config has no such source; use one of ${join(", ", keys(local.sources))}"
  ]
}
