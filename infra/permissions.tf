locals {
  in_account = "${local.region}:${local.account}"

  trust_policies = {
    for service in ["lambda", "scheduler", "states"] : service => jsonencode({
      Version = "2012-10-17"
      Statement = [merge(
        { Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "${service}.amazonaws.com" } },
        service == "lambda" ? {} : { Condition = { StringEquals = { "aws:SourceAccount" = local.account } } },
      )]
    })
  }

  holders = merge(local.needs.functions, local.needs.people)

  # Secrets Manager ends an ARN with six characters of its own, which a reference may leave out.
  secret_arns = {
    for holder, needs in local.holders : holder => flatten([
      for name in needs.secrets : startswith(name, "arn:")
      ? [name, "${name}-??????"]
      : ["arn:${local.partition}:secretsmanager:${local.in_account}:secret:${name}-??????"]
    ])
  }
  # A reference may end in `:VERSION` or `:LABEL`, which the ARN lacks.
  parameter_arns = {
    for holder, needs in local.holders : holder => distinct([
      for name in needs.parameters : startswith(name, "arn:")
      ? regex("^(?:[^:]*:){0,5}[^:]*", name)
      : "arn:${local.partition}:ssm:${local.in_account}:parameter/${trimprefix(split(":", name)[0], "/")}"
    ])
  }

  secret_statements = {
    for holder, needs in local.holders : holder => [
      { Sid = "ReadSecrets", Action = ["secretsmanager:GetSecretValue"], Resource = local.secret_arns[holder] },
      { Sid = "ReadParameters", Action = ["ssm:GetParameter"], Resource = local.parameter_arns[holder] },
      {
        Sid       = "DecryptSecrets"
        Action    = ["kms:Decrypt"]
        Resource  = length(needs.secrets) + length(needs.parameters) > 0 ? var.secret_kms_key_arns : []
        Condition = { StringLike = { "kms:ViaService" = ["secretsmanager.*.amazonaws.com", "ssm.*.amazonaws.com"] } }
      },
    ]
  }
  key_statements = {
    for kind, actions in { reader = ["kms:Decrypt"], writer = ["kms:Decrypt", "kms:GenerateDataKey"] } : kind => [{
      Sid       = "UseStorageKey"
      Action    = actions
      Resource  = var.kms_key_arn[*]
      Condition = { StringEquals = { "kms:ViaService" = formatlist("%s.${local.region}.amazonaws.com", ["dynamodb", "s3"]) } }
    }]
  }
  log_key_statement = {
    Sid       = "UseLogKey"
    Action    = ["kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey"]
    Resource  = var.kms_key_arn[*]
    Condition = { StringEquals = { "kms:ViaService" = ["logs.${local.region}.amazonaws.com"] } }
  }
  vpc_statement = {
    Sid = "JoinVpc"
    Action = [
      "ec2:AssignPrivateIpAddresses", "ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface",
      "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets", "ec2:UnassignPrivateIpAddresses",
    ]
    # The key is present in the function's own calls, so this serves only Lambda.
    Condition = { Null = { "lambda:SourceFunctionArn" = "true" } }
  }

  monitor_statements = [
    { Sid = "ReadCheckpoints", Action = ["dynamodb:Scan"], Resource = [local.table_arn] },
    {
      Sid       = "ListQuarantineAndBookmarks"
      Action    = ["s3:ListBucket"]
      Resource  = [local.bucket_arn]
      Condition = { StringLike = { "s3:prefix" = ["${local.quarantine_prefix}items/*", "${local.quarantine_prefix}bookmarks/*"] } }
    },
  ]
  source_statements = [
    {
      Sid      = "KeepCheckpoints"
      Action   = ["dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:UpdateItem"]
      Resource = [local.table_arn]
    },
    { Sid = "AddToQuarantine", Action = ["s3:PutObject"], Resource = ["${local.quarantine_arn}items/*"] },
    { Sid = "KeepLedger", Action = ["s3:GetObject", "s3:PutObject"], Resource = ["${local.quarantine_arn}ledger/*"] },
    { Sid = "KeepBookmarks", Action = ["s3:GetObject", "s3:PutObject"], Resource = ["${local.quarantine_arn}bookmarks/*"] },
    { Sid = "AddToHistory", Action = ["s3:PutObject"], Resource = ["${local.quarantine_arn}history/*"] },
    # With no condition on the prefix, so that S3 answers 404 and not 403 for an object that has just expired, or for
    # the bookmark of a new feed.
    { Sid = "ListLedger", Action = ["s3:ListBucket"], Resource = [local.bucket_arn] },
  ]
  # It reads what the polls have stored, and can change none of their checkpoints or bookmarks.
  audit_statements = [
    { Sid = "ReadCheckpoints", Action = ["dynamodb:BatchGetItem", "dynamodb:Scan"], Resource = [local.table_arn] },
    {
      Sid      = "KeepOwnCheckpoints"
      Action   = ["dynamodb:PutItem", "dynamodb:UpdateItem"]
      Resource = [local.table_arn]
      # A repair counts against Loki's daily budget.
      Condition = { "ForAllValues:StringLike" = { "dynamodb:LeadingKeys" = ["audit/*", "repair/*", "budget/*"] } }
    },
    {
      Sid      = "ReadWhatPollsNoted"
      Action   = ["s3:GetObject"]
      Resource = [for folder in ["audits", "bookmarks", "history", "items", "ledger"] : "${local.quarantine_arn}${folder}/*"]
    },
    # An object's name has `%2F` for the slash in a checkpoint's key.
    # What it adds under `place` keeps a sweep from sending a repaired record again.
    { Sid = "AddToLedgers", Action = ["s3:PutObject"], Resource = [for it in ["audit%2F*", "*/place/*"] : "${local.quarantine_arn}ledger/${it}"] },
    {
      Sid      = "AddFindings"
      Action   = ["s3:PutObject"]
      Resource = [for folder in ["audits", "history", "items"] : "${local.quarantine_arn}${folder}/*"]
    },
    # With no condition on the prefix, as for the source functions.
    { Sid = "ListBucket", Action = ["s3:ListBucket"], Resource = [local.bucket_arn] },
  ]
  statements_by_kind = {
    monitor = local.monitor_statements
    audit   = concat(local.audit_statements, local.archive_statements)
    source  = concat(local.source_statements, local.archive_statements)
  }

  # One with no resource is left out.
  statements = {
    for function, it in local.needs.kinds : function => concat(
      try(local.statements_by_kind[it.binary], local.statements_by_kind.source),
      local.secret_statements[function],
      local.key_statements[function == "monitor" ? "reader" : "writer"],
      [
        { Sid = "ReadConfig", Action = ["s3:GetObject"], Resource = [local.config_arn] },
        {
          Sid      = "WriteLogs"
          Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
          Resource = ["${aws_cloudwatch_log_group.function[function].arn}:*"]
        },
        local.log_key_statement,
        merge(local.vpc_statement, { Resource = [for it in local.vpcs[function] : "*"] }),
      ],
    )
  }
}

# A role's name is global, hence the region.
resource "aws_iam_role" "function" {
  for_each = local.needs.functions

  name                 = "${var.name}-${each.key}-${local.region}"
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
  assume_role_policy   = local.trust_policies.lambda
}

resource "aws_iam_role_policy" "function" {
  for_each = local.needs.functions

  name = "run"
  role = aws_iam_role.function[each.key].id
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for it in local.statements[each.key] : merge({ Effect = "Allow" }, it) if length(it.Resource) > 0]
  })

  depends_on = [module.check]
}
