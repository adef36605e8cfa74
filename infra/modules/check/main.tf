# Runs `tidemark check` on a config, in a function that has the monitor's code and no secret. A refusal fails the apply.

terraform {
  required_version = ">= 1.6"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

resource "aws_s3_object" "candidate" {
  bucket       = var.bucket
  key          = var.key
  source       = var.config_file
  source_hash  = filesha256(var.config_file)
  content_type = "application/yaml"
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${var.name}"
  retention_in_days = var.log_retention_days
  kms_key_id        = var.kms_key_arn
  tags              = var.tags
}

resource "aws_iam_role" "this" {
  name                 = "${var.name}-${var.region}"
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
  assume_role_policy   = var.trust_policy
}

resource "aws_iam_role_policy" "this" {
  name = "run"
  role = aws_iam_role.this.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(var.statements, [{
      Sid      = "WriteLogs"
      Effect   = "Allow"
      Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
      Resource = ["${aws_cloudwatch_log_group.this.arn}:*"]
    }])
  })
}

module "vpc_release" {
  source = "../vpc-release"
  count  = length(var.vpc[*])

  seconds = var.vpc_release_seconds

  depends_on = [aws_iam_role_policy.this]
}

resource "aws_lambda_function" "this" {
  function_name    = var.name
  description      = "Checks the config in each apply"
  role             = aws_iam_role.this.arn
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.architecture]
  filename         = var.package.file
  s3_bucket        = var.package.bucket
  s3_key           = var.package.key
  source_code_hash = var.package.hash
  layers           = var.layers
  timeout          = 60
  tags             = var.tags

  environment {
    variables = merge(var.environment, { TIDEMARK_CONFIG = "s3://${var.bucket}/${var.key}" })
  }

  dynamic "vpc_config" {
    for_each = var.vpc[*]

    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  depends_on = [aws_iam_role_policy.this, module.vpc_release]
}

resource "aws_lambda_invocation" "this" {
  function_name = aws_lambda_function.this.function_name
  input         = jsonencode({ check = true })
  triggers = {
    config      = aws_s3_object.candidate.source_hash
    code        = aws_lambda_function.this.source_code_hash
    environment = sha256(jsonencode([var.environment, var.layers]))
  }
}

output "arns" {
  description = "Its function, role and log group."
  value       = { function = aws_lambda_function.this.arn, role = aws_iam_role.this.arn, log_group = aws_cloudwatch_log_group.this.arn }
}

output "warnings" {
  description = "What `tidemark check` warns of."
  value       = jsondecode(aws_lambda_invocation.this.result).warnings
}
