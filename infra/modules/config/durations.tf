# Reads every duration that the deployment depends on, as the product does.

locals {
  # By the setting's path.
  durations = merge(local.sweeps, local.keep, [for schedule in values(local.wanted) : { (schedule.setting) = schedule.every }]...)

  seconds_in = merge([
    for seconds, spellings in {
      0.001  = ["ms", "msec", "msecs", "milli", "millis", "millisecond", "milliseconds"]
      1      = ["s", "sec", "secs", "second", "seconds"]
      60     = ["m", "min", "mins", "minute", "minutes"]
      3600   = ["h", "hr", "hrs", "hour", "hours"]
      86400  = ["d", "day", "days"]
      604800 = ["w", "wk", "wks", "week", "weeks"]
    } : { for spelling in spellings : spelling => tonumber(seconds) }
  ]...)
  term = "([0-9]+(?:\\.[0-9]+)?) *([a-z]+)"

  # PT1H30M becomes 1h30m. P1M is a month, and stays unreadable.
  spelled = {
    for setting, written in local.durations :
    setting => replace(lower(try(trimspace(written), "?")), "/^p((?:[0-9]+[wd])*)(?:t(.+))?$/", "$${1}$${2}")
  }
  # Null for one that cannot be read.
  seconds = {
    for setting, text in local.spelled : setting => (
      can(regex("^(?:${local.term}[ ,]*)+$", text))
      ? try(sum([for term in regexall(local.term, text) : term[0] * local.seconds_in[term[1]]]), null)
      : try(tonumber(text), null)
    )
  }
}
