locals {
  package_dir = coalesce(var.package_dir, "${path.module}/../dist")
  packages = {
    for function in keys(local.needs.functions) : function => [
      for file in fileset(local.package_dir, "tidemark-${function}-[0-9]*-${var.architecture}.zip") : "${local.package_dir}/${file}"
    ]
  }

  source_size = { memory_mb = var.memory_mb, timeout_seconds = var.timeout_seconds }
  own_sizes = {
    monitor = { memory_mb = 128, timeout_seconds = 60 }
    # It holds a span's fingerprints beside all that a poll holds.
    audit = merge(local.source_size, { memory_mb = max(256, var.memory_mb) })
  }
  default_sizes = { for function in keys(local.needs.functions) : function => lookup(local.own_sizes, function, local.source_size) }
}

# Made before the function, which would otherwise make its own and keep it for ever.
resource "aws_cloudwatch_log_group" "function" {
  for_each = local.needs.functions

  name              = "/aws/lambda/${var.name}-${each.key}"
  retention_in_days = var.log_retention_days
  kms_key_id        = var.kms_key_arn
  tags              = var.tags
}

resource "aws_lambda_function" "this" {
  for_each = local.needs.functions

  function_name    = "${var.name}-${each.key}"
  description      = trimsuffix(basename(local.packages[each.key][0]), ".zip")
  role             = aws_iam_role.function[each.key].arn
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.architecture]
  filename         = local.packages[each.key][0]
  source_code_hash = filebase64sha256(local.packages[each.key][0])
  memory_size      = coalesce(try(var.function_sizes[each.key].memory_mb, null), local.default_sizes[each.key].memory_mb)
  timeout          = coalesce(try(var.function_sizes[each.key].timeout_seconds, null), local.default_sizes[each.key].timeout_seconds)
  tags             = var.tags

  environment {
    variables = merge(local.locations, each.key == "monitor" ? { TIDEMARK_NAMESPACE = local.namespace } : {})
  }

  dynamic "vpc_config" {
    for_each = var.vpc[*]

    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  depends_on = [aws_iam_role_policy.function]

  lifecycle {
    precondition {
      condition     = length(local.packages[each.key]) == 1
      error_message = "${local.package_dir} must hold exactly one tidemark-${each.key}-VERSION-${var.architecture}.zip; run infra/package.py, or correct package_dir or architecture."
    }

    precondition {
      condition     = each.key != "monitor" || length(setsubtract(keys(var.function_sizes), keys(local.needs.functions))) == 0
      error_message = "function_sizes names a function that the config does not need; use: ${join(", ", keys(local.needs.functions))}."
    }
  }
}

# The next tick is the retry, and a stale tick has nothing to add to it.
resource "aws_lambda_function_event_invoke_config" "this" {
  for_each = local.needs.functions

  function_name                = aws_lambda_function.this[each.key].function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60
}
