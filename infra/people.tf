# The policies for people who use the `tidemark` command. The module attaches them to nobody.

locals {
  archive_object_arns = flatten(module.archive[*].object_arns)

  reader_statements = [
    { Sid = "ReadCheckpoints", Action = ["dynamodb:BatchGetItem", "dynamodb:Scan"], Resource = [local.table_arn] },
    { Sid = "ListBuckets", Action = ["s3:ListBucket"], Resource = concat([local.bucket_arn], module.archive[*].bucket_arn) },
    { Sid = "ReadObjects", Action = ["s3:GetObject"], Resource = distinct(concat([local.config_arn], local.quarantine_arns, local.archive_object_arns)) },
    { Sid = "VerifyManifests", Action = ["kms:GetPublicKey"], Resource = local.signing_key_arns },
  ]
  operator_statements = [
    { Sid = "EditCheckpoints", Action = ["dynamodb:DeleteItem", "dynamodb:PutItem", "dynamodb:UpdateItem"], Resource = [local.table_arn] },
    { Sid = "EditQuarantine", Action = ["s3:DeleteObject", "s3:PutObject"], Resource = local.quarantine_arns },
    { Sid = "AddToArchive", Action = ["s3:PutObject"], Resource = local.archive_object_arns },
    {
      Sid      = "ProbeArchive"
      Action   = ["s3:DeleteObject", "s3:GetObject", "s3:PutObject"]
      Resource = [for it in module.archive : "arn:${local.partition}:s3:::${trimprefix(it.url, "s3://")}doctor/*"]
    },
    { Sid = "SignManifests", Action = ["kms:Sign"], Resource = local.signing_key_arns },
    { Sid = "StartHistory", Action = ["states:ListExecutions", "states:StartExecution"], Resource = [local.state_machine_arn] },
    {
      Sid      = "FollowHistory"
      Action   = ["states:DescribeExecution", "states:StopExecution"]
      Resource = ["arn:${local.partition}:states:${local.in_account}:execution:${local.state_machine_name}:*"]
    },
  ]
  # By folder, since the config lies under the same prefix if that is empty.
  quarantine_arns = [for folder in ["audits", "bookmarks", "doctor", "history", "items", "ledger", "owing"] : "${local.quarantine_arn}${folder}/*"]

  policies_for_people = {
    for person, statements in {
      reader   = concat(local.reader_statements, local.key_statements.reader)
      operator = concat(local.reader_statements, local.operator_statements, local.key_statements.writer)
    } :
    person => jsonencode({
      Version   = "2012-10-17"
      Statement = [for it in concat(statements, local.secret_statements[person]) : merge({ Effect = "Allow" }, it) if length(it.Resource) > 0]
    })
  }
}
