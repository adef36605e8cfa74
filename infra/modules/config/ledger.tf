# How long the ledger is kept: twice the last sweep of any source, and at least 14 days. The product counts on that.

locals {
  # An object's or a stream's own `sweep_after` takes the place of its source's. The default, and a preset's, is too
  # short to matter here.
  sweep_lists = flatten([
    for name, source in local.sources : [
      for index, object in try(flatten([source.objects]), flatten([source.streams]), [null]) : [
        for is_own in [try(object.sweep_after != null, false)] : {
          path    = is_own ? "sources.${name}.${can(source.objects) ? "objects" : "streams"}.${index}.sweep_after" : "sources.${name}.sweep_after"
          lengths = try([for it in flatten([[source, object][is_own ? 1 : 0].sweep_after]) : it if it != null], [])
        }
      ]
    ]
  ])
  sweeps = merge([for it in local.sweep_lists : { for index, length in it.lengths : "${it.path}.${index}" => length }]...)

  ledger_days = max(14, [for setting in keys(local.sweeps) : ceil(2 * coalesce(local.seconds[setting], 0) / 86400)]...)

  ledger_problems = distinct([
    for setting in keys(local.sweeps) :
    "${replace(setting, "/\\.[0-9]+$/", "")}: the ledger's expiry is set at plan time; write plain durations such as [1h, 6h, 2d]"
    if local.seconds[setting] == null
  ])
}
