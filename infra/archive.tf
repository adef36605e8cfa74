module "archive" {
  source = "./modules/archive"
  count  = local.needs.archive == null ? 0 : 1

  name                = var.name
  partition           = local.partition
  bucket              = local.archive_bucket
  prefix              = try("${coalesce(local.needs.archive.place.prefix)}/", "")
  keep_days           = local.needs.archive.keep_days
  object_lock         = var.archive_object_lock
  makes_key           = var.sign_archive && !local.needs.archive.has_key
  kms_key_arn         = var.kms_key_arn
  deletion_protection = var.deletion_protection
  tags                = var.tags
  checked             = module.check.warnings
}

locals {
  archive_bucket = try(local.needs.archive.place.bucket, "${var.name}-archive-${local.account}-${local.region}")
  made_key_arns  = flatten(module.archive[*].key_arns)

  archive_locations = merge(concat(
    [for it in module.archive : { TIDEMARK_ARCHIVE = it.url }],
    [for arn in local.made_key_arns : { TIDEMARK_ARCHIVE_KMS_KEY = arn }],
  )...)

  signing_key_arns = concat(local.made_key_arns, [
    for key in try(local.needs.archive.kms_key, null)[*] :
    "arn:${local.partition}:kms:${coalesce(key.in_account, local.in_account)}:key/${key.id}"
  ])

  # For the source functions and the audit. Without an archive none has a resource.
  archive_statements = [
    { Sid = "KeepArchive", Action = ["s3:GetObject", "s3:PutObject"], Resource = flatten(module.archive[*].object_arns) },
    # With no condition on the prefix, so that S3 answers 404 and not 403 for the manifest after the last.
    { Sid = "ListArchive", Action = ["s3:ListBucket"], Resource = module.archive[*].bucket_arn },
    { Sid = "NoteWhatIsOwed", Action = ["s3:DeleteObject", "s3:PutObject"], Resource = [for it in module.archive : "${local.quarantine_arn}owing/*"] },
    { Sid = "SignManifests", Action = ["kms:GetPublicKey", "kms:Sign"], Resource = local.signing_key_arns },
  ]
}
