# Runs the spans of `backfill --remote` and `audit --remote` side by side. Each function's reply says whether to invoke it
# again, when, and with what.

locals {
  state_machine_name = "${var.name}-history"
  # From the name, so that the first plan shows the operator's policy.
  state_machine_arn = "arn:${local.partition}:states:${local.in_account}:stateMachine:${local.state_machine_name}"
  workers           = toset(local.needs.routes[*].function)

  rounds = {
    StartAt = "Round"
    States = {
      Round = {
        Type       = "Task"
        Resource   = "arn:${local.partition}:states:::lambda:invoke"
        Parameters = { "FunctionName.$" = "$.function", "Payload.$" = "$.round.next" }
        ResultSelector = {
          for member in ["state", "wait_seconds", "next", "why"] : "${member}.$" => "$.Payload.${member}"
        }
        ResultPath = "$.round"
        Retry = [
          { ErrorEquals = ["BadEvent"], MaxAttempts = 0 },
          { ErrorEquals = ["States.ALL"], MaxAttempts = 5, IntervalSeconds = 30, BackoffRate = 2 },
        ]
        # A span that fails must not abort the others.
        Catch = [{ ErrorEquals = ["States.ALL"], Next = "Crashed" }]
        Next  = "More?"
      }
      "More?" = {
        Type    = "Choice"
        Choices = [{ Variable = "$.round.state", StringEquals = "more", Next = "Wait" }]
        Default = "Ended"
      }
      Wait    = { Type = "Wait", SecondsPath = "$.round.wait_seconds", Next = "Round" }
      Ended   = { Type = "Pass", Parameters = { "state.$" = "$.round.state", "why.$" = "$.round.why" }, End = true }
      Crashed = { Type = "Pass", Parameters = { state = "failed", "why.$" = "$.Cause" }, End = true }
    }
  }
}

resource "aws_sfn_state_machine" "history" {
  name     = local.state_machine_name
  role_arn = aws_iam_role.history.arn
  tags     = var.tags
  definition = jsonencode({
    StartAt = "Route"
    States = merge(
      {
        for function in local.workers : "Use ${function}" =>
        { Type = "Pass", Result = aws_lambda_function.this[function].arn, ResultPath = "$.function", Next = "Spans" }
      },
      {
        Route = {
          Type = "Choice"
          Choices = [
            for it in local.needs.routes : {
              And  = [{ Variable = "$.job", StringEquals = it.job }, { Variable = "$.source", StringEquals = it.source }]
              Next = "Use ${it.function}"
            }
          ]
          Default = "No function"
        }
        "No function" = {
          Type  = "Fail"
          Error = "NoFunction"
          Cause = "no function does that for this source; apply the config that has the source, and has the audit on"
        }
        Spans = {
          Type           = "Map"
          ItemsPath      = "$.spans"
          ItemSelector   = { "function.$" = "$.function", round = { "next.$" = "$$.Map.Item.Value" } }
          MaxConcurrency = var.history_concurrency
          ItemProcessor  = local.rounds
          ResultSelector = { "states.$" = "$[*].state", "whys.$" = "$[*].why" }
          Next           = "Sum up"
        }
        "Sum up" = {
          Type       = "Pass"
          Parameters = { "has_failed.$" = "States.ArrayContains($.states, 'failed')", "whys.$" = "States.JsonToString($.whys)" }
          Next       = "Failed?"
        }
        "Failed?" = { Type = "Choice", Choices = [{ Variable = "$.has_failed", BooleanEquals = true, Next = "Failed" }], Default = "Done" }
        Failed    = { Type = "Fail", Error = "SpanFailed", CausePath = "$.whys" }
        Done      = { Type = "Succeed" }
      },
    )
  })

  depends_on = [aws_iam_role_policy.history]
}

resource "aws_iam_role" "history" {
  name                 = "${var.name}-history-${local.region}"
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
  assume_role_policy   = local.trust_policies.states
}

resource "aws_iam_role_policy" "history" {
  name = "invoke"
  role = aws_iam_role.history.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["lambda:InvokeFunction"]
      Resource = [for function in local.workers : aws_lambda_function.this[function].arn]
    }]
  })
}
