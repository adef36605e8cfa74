locals {
  alarm_arns = merge(
    { for flag, alarm in aws_cloudwatch_metric_alarm.flag : "flag-${flag}" => alarm.arn },
    { for function, alarm in aws_cloudwatch_metric_alarm.errors : "errors-${function}" => alarm.arn },
    { for function, alarm in aws_cloudwatch_metric_alarm.dropped : "dropped-${function}" => alarm.arn },
    { monitor-silent = aws_cloudwatch_metric_alarm.monitor_silent.arn },
  )

  drawn_sources = local.needs.has_source_metrics ? local.needs.sources : []
  drawn_orgs    = local.needs.has_source_metrics ? local.needs.orgs : []

  graphs = concat(
    [{ title = "Feeds with each flag", stat = "Maximum", metrics = [for flag in keys(local.flags) : [local.namespace, "Flag${flag}"]] }],
    [
      for graph in [
        { metric = "StalenessSeconds", title = "Seconds since a successful poll" },
        { metric = "LagSeconds", title = "Seconds since caught up" },
        { metric = "ConsecutiveFailures", title = "Failed runs in a row" },
        { metric = "Quarantined", title = "Records quarantined, in total" },
        { metric = "LateRows", title = "Late rows found, in total" },
      ] :
      { title = graph.title, stat = "Maximum", metrics = [for source in local.drawn_sources : [local.namespace, graph.metric, "Source", source]] }
    ],
    [{
      title   = "Records of the archive that a destination lacks"
      stat    = "Maximum"
      metrics = [for source in local.drawn_sources : [local.namespace, "Owed", "Source", source] if local.needs.archive != null]
    }],
    [{
      title   = "Salesforce API quota used, %"
      stat    = "Maximum"
      metrics = [for org in local.drawn_orgs : [local.namespace, "ApiUsagePercent", "Org", org]]
    }],
    [
      for metric, stat in { Duration = "Maximum", Errors = "Sum", Invocations = "Sum", Throttles = "Sum" } : {
        title                        = "Lambda: ${metric}"
        stat                         = stat
        metrics                      = [for function in aws_lambda_function.this : ["AWS/Lambda", metric, "FunctionName", function.function_name]]
      }
    ],
  )
}

resource "aws_cloudwatch_dashboard" "this" {
  dashboard_name = var.name
  dashboard_body = jsonencode({
    widgets = concat(
      [{ type = "alarm", width = 24, height = 4, properties = { title = "Alarms", alarms = values(local.alarm_arns) } }],
      [
        for graph in local.graphs : {
          type       = "metric"
          width      = 8
          height     = 6
          properties = merge(graph, { region = local.region, period = local.monitor_period, view = "timeSeries" })
        } if length(graph.metrics) > 0
      ],
    )
  })
}
