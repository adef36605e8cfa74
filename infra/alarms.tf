locals {
  monitor_period = local.needs.schedules.monitor.minutes * 60

  topic_arn = one(concat(aws_sns_topic.alarms[*].arn, var.existing_topic[*].arn))

  # Each of the monitor's flags, and what it means.
  flags = {
    NeverRan     = "A configured feed has never run. Check its schedule and its function's log."
    Stalled      = "A feed has had no successful poll for its stall_after."
    Failing      = "A feed has failed three runs in a row."
    Lagging      = "A feed makes progress but does not catch up. Give it a schedule of its own, or its function more memory."
    Paused       = "Polling is paused, because an org is down to its api_reserve."
    Held         = "A feed's position has jumped, and awaits `tidemark state confirm` or `tidemark state ack`."
    PagesSkipped = "An unreadable page or file was skipped, and is in the quarantine."
    Quarantined  = "Records are in the quarantine. See `tidemark quarantine list`."
    CursorReset  = "A cursor was unusable, and its feed went back to an earlier position."
    Gap          = "Records may have left a source before they were read."
    Orphaned     = "A checkpoint or quarantined records belong to no configured feed. See `tidemark state rename` and `tidemark state delete`."
    Silent       = "A source has delivered nothing for its expect_every."
    Owed         = "Loki or the OTLP receiver has lacked records for a feed's stall_after. They are safe in the archive."
    ChainBroken  = "The archive's chain and a feed's checkpoint disagree. See `tidemark archive verify`."
    Missing      = "An audit has found records that Loki or the archive lacks. It clears once a later audit finds them."
  }
}

resource "aws_sns_topic" "alarms" {
  count = var.existing_topic == null ? 1 : 0

  name              = "${var.name}-alarms"
  kms_master_key_id = var.kms_key_arn
  tags              = var.tags

  lifecycle {
    precondition {
      condition     = length(var.alarm_emails) > 0 || var.allow_no_alarm_emails
      error_message = "The alarms would reach nobody. Set alarm_emails, or set allow_no_alarm_emails = true if you subscribe to the output topic_arn in another way."
    }
  }
}

resource "aws_sns_topic_policy" "alarms" {
  count = length(aws_sns_topic.alarms)

  arn = local.topic_arn
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sns:Publish"
      Principal = { Service = "cloudwatch.amazonaws.com" }
      Resource  = local.topic_arn
      Condition = { ArnLike = { "aws:SourceArn" = "arn:${local.partition}:cloudwatch:${local.in_account}:alarm:${var.name}-*" } }
    }]
  })
}

resource "aws_sns_topic_subscription" "email" {
  for_each = var.alarm_emails

  topic_arn = local.topic_arn
  protocol  = "email"
  endpoint  = each.key
}

resource "aws_cloudwatch_metric_alarm" "flag" {
  for_each = local.flags

  alarm_name          = "${var.name}-flag-${each.key}"
  alarm_description   = "${each.value} `tidemark status` names the feed, the cause and the remedy."
  namespace           = local.namespace
  metric_name         = "Flag${each.key}"
  statistic           = "Maximum"
  period              = local.monitor_period
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  # After an apply, the monitor may run before a new source does.
  evaluation_periods = each.key == "NeverRan" ? 3 : 1
  # A count is sent only while its flag is raised, and as it clears. A silent monitor has its own alarm.
  treat_missing_data = "notBreaching"
  alarm_actions      = [local.topic_arn]
  ok_actions         = [local.topic_arn]
  tags               = var.tags
}

resource "aws_cloudwatch_metric_alarm" "monitor_silent" {
  alarm_name          = "${var.name}-monitor-silent"
  alarm_description   = "The monitor has missed three runs, so no flag can be trusted. See ${aws_cloudwatch_log_group.function["monitor"].name}."
  namespace           = local.namespace
  metric_name         = "Heartbeat"
  statistic           = "Sum"
  period              = local.monitor_period
  comparison_operator = "LessThanThreshold"
  threshold           = 1
  evaluation_periods  = 3
  treat_missing_data  = "breaching"
  alarm_actions       = [local.topic_arn]
  ok_actions          = [local.topic_arn]
  tags                = var.tags

  depends_on = [aws_scheduler_schedule.this]
}

resource "aws_cloudwatch_metric_alarm" "errors" {
  for_each = local.needs.functions

  alarm_name          = "${var.name}-errors-${each.key}"
  alarm_description   = "An invocation failed: a bad config or secret, an unreachable table, a timeout or too little memory. See ${aws_cloudwatch_log_group.function[each.key].name}."
  namespace           = "AWS/Lambda"
  metric_name         = "Errors"
  dimensions          = { FunctionName = aws_lambda_function.this[each.key].function_name }
  statistic           = "Sum"
  period              = 300
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  evaluation_periods  = 1
  # A function that fails on a slow schedule stays in alarm between its ticks.
  treat_missing_data = "ignore"
  alarm_actions      = [local.topic_arn]
  ok_actions         = [local.topic_arn]
  tags               = var.tags
}

# The heartbeat's alarm tells of the monitor's.
resource "aws_cloudwatch_metric_alarm" "dropped" {
  for_each = setsubtract(keys(local.needs.functions), ["monitor"])

  alarm_name          = "${var.name}-dropped-${each.key}"
  alarm_description   = "Lambda dropped a tick, because the invocation failed or could not start in time. If the errors alarm is quiet, look at the account's concurrency."
  namespace           = "AWS/Lambda"
  metric_name         = "AsyncEventsDropped"
  dimensions          = { FunctionName = aws_lambda_function.this[each.key].function_name }
  statistic           = "Sum"
  period              = 300
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  evaluation_periods  = 1
  treat_missing_data  = "notBreaching"
  alarm_actions       = [local.topic_arn]
  ok_actions          = [local.topic_arn]
  tags                = var.tags
}
