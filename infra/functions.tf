locals {
  source_size = { memory_mb = var.memory_mb, timeout_seconds = var.timeout_seconds }
  own_sizes = {
    monitor = { memory_mb = 128, timeout_seconds = 60 }
    # It holds a span's fingerprints beside all that a poll holds.
    audit = merge(local.source_size, { memory_mb = max(256, var.memory_mb) })
  }
  # A source's own function is as large as that of its type, unless it is named itself.
  sizes = {
    for function, it in local.needs.kinds : function => {
      for key, usual in lookup(local.own_sizes, it.binary, local.source_size) : key => coalesce(
        try(var.function_sizes[function][key], null), try(var.function_sizes[it.binary][key], null), usual,
      )
    }
  }

  # Each is a list of one or none.
  vpcs = {
    for function, it in local.needs.kinds : function => (
      it.source == null ? var.vpc[*] :
      var.own_functions[it.source].outside_vpc ? [] :
      var.own_functions[it.source].vpc == null ? var.vpc[*] : var.own_functions[it.source].vpc[*]
    )
  }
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
  for_each = local.needs.kinds

  function_name    = "${var.name}-${each.key}"
  description      = trimsuffix(local.packages[each.value.binary].name, ".zip")
  role             = aws_iam_role.function[each.key].arn
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.architecture]
  filename         = local.packages[each.value.binary].file
  s3_bucket        = local.packages[each.value.binary].bucket
  s3_key           = local.packages[each.value.binary].key
  source_code_hash = local.packages[each.value.binary].hash
  layers           = var.layers
  memory_size      = local.sizes[each.key].memory_mb
  timeout          = local.sizes[each.key].timeout_seconds
  tags             = var.tags

  environment {
    variables = merge(var.environment, local.locations, each.key == "monitor" ? { TIDEMARK_NAMESPACE = local.namespace } : {})
  }

  dynamic "vpc_config" {
    for_each = local.vpcs[each.key]

    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  depends_on = [aws_iam_role_policy.function, module.vpc_release]
}

module "vpc_release" {
  source   = "./modules/vpc-release"
  for_each = toset([for function, vpc in local.vpcs : function if length(vpc) > 0])

  seconds = var.vpc_release_seconds

  depends_on = [aws_iam_role_policy.function]
}

# The next tick is the retry, and a stale tick has nothing to add to it.
resource "aws_lambda_function_event_invoke_config" "this" {
  for_each = local.needs.functions

  function_name                = aws_lambda_function.this[each.key].function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60
}
