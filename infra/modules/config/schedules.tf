# From each `every` to a rate in minutes.

locals {
  feeds = {
    for key, every in var.feed_schedules :
    key => try(regex("^(?P<source>[^:]+):(?P<feed>.+)$", key), { source = "", feed = "" })
  }

  # By the name in the schedule group. A topic's path is no legal name, so a feed's is cut and hashed.
  wanted = merge(
    {
      for name, source in local.sources : "source-${name}" => {
        setting  = "sources.${name}.every"
        every    = try(coalesce(source.every), local.product.types[local.type_of[name]].every, "5m")
        function = local.function_of[name]
        input    = jsonencode({ source = name })
      }
    },
    {
      for key, every in var.feed_schedules :
      "feed-${substr(replace(key, "/[^\\w.-]+/", "-"), 0, 50)}-${substr(sha256(key), 0, 8)}" => {
        setting  = "feed_schedules[\"${key}\"]"
        every    = every
        function = try(local.function_of[local.feeds[key].source], "")
        input    = jsonencode(local.feeds[key])
      }
    },
    {
      monitor = {
        setting  = "monitor.every"
        every    = try(coalesce(local.config.monitor.every), "5m")
        function = "monitor"
        input    = jsonencode({})
      }
    },
    {
      for function, it in local.kinds : function => {
        setting  = "audit.every"
        every    = try(coalesce(local.audit_block.every), "1h")
        function = function
        input = (
          it.source != null ? jsonencode({ source = it.source }) :
          length(var.own_functions) > 0 ? jsonencode({ except = var.own_functions }) : jsonencode({})
        )
      } if it.binary == "audit"
    },
  )

  interval         = { for name, schedule in local.wanted : name => local.seconds[schedule.setting] }
  is_whole_minutes = { for name, seconds in local.interval : name => try(seconds >= 60 && seconds % 60 == 0, false) }

  schedules = {
    for name, schedule in local.wanted :
    name => { function = schedule.function, input = schedule.input, minutes = local.interval[name] / 60 }
    if local.is_whole_minutes[name]
  }

  # In lower case, since a name is found in any. A source of another type has one feed, which has no name.
  feed_names = {
    for name, source in local.sources : name => [
      for feed in try(
        local.stream_names[name], flatten([source.objects]), flatten([source.topics]), flatten([source.event_types]),
        local.type_of[name] == "eventlogfile" ? ["*"] : [],
      ) : try(lower(feed.name), lower(feed), "")
    ]
  }
  exclusions = {
    for name, source in local.sources : name => try(
      [for pattern in flatten([source.exclude]) : "(?i)^${replace(replace(pattern, "?", "."), "*", ".*")}$"], [],
    )
  }
  is_polled = {
    for key, it in local.feeds : key => try(
      contains(local.feed_names[it.source], lower(it.feed)) || (
        contains(local.feed_names[it.source], "*") && can(regex("^[\\w/]+$", it.feed)) &&
        !anytrue([for pattern in local.exclusions[it.source] : can(regex(pattern, it.feed))])
      ),
      false,
    )
  }

  schedule_problems = distinct(concat(
    [
      for name, schedule in local.wanted : (
        local.interval[name] == null
        ? "${schedule.setting}: the schedule is made at plan time; write a plain duration such as 5m or 1h30m"
        : "${schedule.setting}: EventBridge Scheduler counts in whole minutes, and this is ${local.interval[name]} seconds; use ${max(1, ceil(local.interval[name] / 60))}m"
      ) if !local.is_whole_minutes[name]
    ],
    try(local.interval.monitor > 86400, false) ? ["monitor.every: an alarm's period is at most a day; use 1d or less"] : [],
    [
      for key, is_polled in local.is_polled :
      "feed_schedules[\"${key}\"]: the config has no such feed; write SOURCE:FEED, with an event type, object, topic or stream that the source polls"
      if !is_polled
    ],
  ))
}
