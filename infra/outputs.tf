locals {
  referred_to = { for name in local.needs.variables : name => var.environment[name] }
}

output "cli_environment" {
  description = "The variables that point the `tidemark` command at this deployment."
  value       = merge(local.referred_to, local.locations, { AWS_REGION = local.region, TIDEMARK_STATE_MACHINE = local.state_machine_arn })
}

output "operator_policy" {
  description = "An IAM policy, as JSON, for every `tidemark` command. It reads all of the config's secrets."
  value       = local.policies_for_people.operator
}

output "read_only_policy" {
  description = "An IAM policy, as JSON, to read the checkpoints, the quarantine and the archive. It reads no credential."
  value       = local.policies_for_people.reader
}

output "config_warnings" {
  description = "What `tidemark check` warns of."
  value       = module.check.warnings
}

output "ledger_expiry" {
  description = "The lifecycle rule that an existing bucket should have."
  value       = { prefix = "${local.quarantine_prefix}ledger/", days = local.needs.ledger_days }
}

output "state_machine_arn" {
  description = "The state machine behind `--remote`."
  value       = aws_sfn_state_machine.history.arn
}

output "check_arns" {
  description = "The `function` that checks the config in an apply, with its `role` and `log_group`."
  value       = module.check.arns
}

output "metric_namespace" {
  description = "The CloudWatch namespace of the monitor's metrics."
  value       = local.namespace
}

output "function_arns" {
  description = "The functions, by name."
  value       = { for function, it in aws_lambda_function.this : function => it.arn }
}

output "role_arns" {
  description = "Each function's role, the scheduler's, and the state machine's."
  value       = merge({ for function, it in aws_iam_role.function : function => it.arn }, { scheduler = aws_iam_role.scheduler.arn, history = aws_iam_role.history.arn })
}

output "log_group_arns" {
  description = "Each function's log group."
  value       = { for function, it in aws_cloudwatch_log_group.function : function => it.arn }
}

output "schedule_arns" {
  description = "The schedules, by name."
  value       = { for name, it in aws_scheduler_schedule.this : name => it.arn }
}

output "schedule_group_arn" {
  description = "The group of the schedules."
  value       = aws_scheduler_schedule_group.this.arn
}

output "table_arn" {
  description = "The table of checkpoints."
  value       = local.table_arn
}

output "bucket_arn" {
  description = "The bucket of the config, the quarantine, the ledger, the bookmarks, the history and the audits' results."
  value       = local.bucket_arn
}

output "archive_bucket_arn" {
  description = "The archive's bucket. Null without an archive."
  value       = one(module.archive[*].bucket_arn)
}

output "archive_key_arn" {
  description = "The KMS key that signs the archive. Null if none does."
  value       = one(local.signing_key_arns)
}

output "athena_table" {
  description = "The table over the archive: its `name` in a query, its `arn` and its `database_arn`. Null without an archive."
  value       = one(module.archive[*].table)
}

output "config_arn" {
  description = "The uploaded config."
  value       = local.config_arn
}

output "topic_arn" {
  description = "The topic that every alarm notifies."
  value       = local.topic_arn
}

output "subscription_arns" {
  description = "The topic's subscriptions, by address."
  value       = { for address, it in aws_sns_topic_subscription.email : address => it.arn }
}

output "alarm_arns" {
  description = "The alarms, by name."
  value       = local.alarm_arns
}

output "dashboard_arn" {
  description = "The CloudWatch dashboard."
  value       = aws_cloudwatch_dashboard.this.dashboard_arn
}
