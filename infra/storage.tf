locals {
  own_tables  = var.existing_table == null ? 1 : 0
  own_buckets = var.existing_bucket == null ? 1 : 0
  table       = one(concat(aws_dynamodb_table.this[*].name, data.aws_dynamodb_table.existing[*].name))
  bucket      = one(concat(aws_s3_bucket.this[*].bucket, var.existing_bucket[*].name))

  # Each ends in a slash, unless it is empty.
  own_prefix        = join("", var.existing_bucket[*].prefix)
  quarantine_prefix = local.needs.quarantine == null ? "${local.own_prefix}quarantine/" : try("${coalesce(local.needs.quarantine.prefix)}/", "")
  config_key        = "${local.own_prefix}config/tidemark.yaml"
  candidate_key     = "${local.own_prefix}config/candidate.yaml"

  # From the names, so that the first plan shows the policies.
  table_arn      = "arn:${local.partition}:dynamodb:${local.in_account}:table/${local.table}"
  bucket_arn     = "arn:${local.partition}:s3:::${local.bucket}"
  config_arn     = "${local.bucket_arn}/${local.config_key}"
  quarantine_arn = "${local.bucket_arn}/${local.quarantine_prefix}"

  # All but the first take the place of the config's own settings, so that the file is uploaded as it is.
  locations = merge(local.archive_locations, {
    TIDEMARK_CONFIG     = "s3://${local.bucket}/${local.config_key}"
    TIDEMARK_STATE      = "dynamodb://${local.table}"
    TIDEMARK_QUARANTINE = "s3://${local.bucket}/${local.quarantine_prefix}"
  })
}

data "aws_dynamodb_table" "existing" {
  count = 1 - local.own_tables

  name = var.existing_table.name

  lifecycle {
    postcondition {
      condition     = self.hash_key == "pk" && coalesce(self.range_key, "none") == "none" && contains(self.attribute, { name = "pk", type = "S" })
      error_message = "existing_table must have the string `pk` as its partition key, and no sort key."
    }
  }
}

resource "aws_dynamodb_table" "this" {
  count = local.own_tables

  name                        = coalesce(local.needs.table, var.name)
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "pk"
  deletion_protection_enabled = var.deletion_protection
  tags                        = var.tags

  attribute {
    name = "pk"
    type = "S"
  }

  point_in_time_recovery {
    enabled = true
  }

  # Without this, DynamoDB encrypts with a key of its own.
  dynamic "server_side_encryption" {
    for_each = var.kms_key_arn[*]

    content {
      enabled     = true
      kms_key_arn = server_side_encryption.value
    }
  }
}

resource "aws_s3_bucket" "this" {
  count = local.own_buckets

  bucket        = try(local.needs.quarantine.bucket, null) != null ? local.needs.quarantine.bucket : "${var.name}-${local.account}-${local.region}"
  force_destroy = !var.deletion_protection
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "this" {
  count = local.own_buckets

  bucket                  = aws_s3_bucket.this[0].id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "this" {
  count = local.own_buckets

  bucket = aws_s3_bucket.this[0].id

  rule {
    bucket_key_enabled = var.kms_key_arn != null

    apply_server_side_encryption_by_default {
      sse_algorithm     = var.kms_key_arn == null ? "AES256" : "aws:kms"
      kms_master_key_id = var.kms_key_arn
    }
  }
}

resource "aws_s3_bucket_policy" "this" {
  count = local.own_buckets

  bucket = aws_s3_bucket.this[0].id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "TlsOnly"
      Effect    = "Deny"
      Principal = "*"
      Action = [
        "s3:DeleteObject", "s3:DeleteObjectVersion", "s3:GetObject", "s3:GetObjectVersion",
        "s3:ListBucket", "s3:ListBucketVersions", "s3:PutObject",
      ]
      Resource  = [local.bucket_arn, "${local.bucket_arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })

  # S3 refuses two changes to a bucket's settings at once.
  depends_on = [aws_s3_bucket_public_access_block.this]
}

# No rule covers `items/`, `history/` or `audits/`, which are the only copy, nor `bookmarks/`, which must outlast the table.
resource "aws_s3_bucket_lifecycle_configuration" "this" {
  count = local.own_buckets

  bucket = aws_s3_bucket.this[0].id

  rule {
    id     = "expire-the-ledger"
    status = "Enabled"

    filter {
      prefix = "${local.quarantine_prefix}ledger/"
    }

    expiration {
      days = local.needs.ledger_days
    }
  }

  depends_on = [module.check]
}

# One variable can take the table or the bucket out of the module. This is destroyed before any part of them, and fails.
resource "terraform_data" "protection" {
  for_each = toset(concat([for it in range(local.own_tables) : "table"], [for it in range(local.own_buckets) : "bucket"]))

  input = var.deletion_protection

  provisioner "local-exec" {
    when    = destroy
    command = self.input ? "echo This would delete the ${each.key}. To keep it, take it out of the state. If that is meant, first apply deletion_protection = false by itself. && exit 1" : "exit 0"
  }

  depends_on = [
    aws_dynamodb_table.this,
    aws_s3_bucket_lifecycle_configuration.this,
    aws_s3_bucket_policy.this,
    aws_s3_bucket_public_access_block.this,
    aws_s3_bucket_server_side_encryption_configuration.this,
  ]
}

# By `source`, so that the state holds the file's hash and none of its text.
resource "aws_s3_object" "config" {
  bucket       = local.bucket
  key          = local.config_key
  source       = var.config_file
  source_hash  = filesha256(var.config_file)
  content_type = "application/yaml"

  # Warm functions read it at their next tick, so they must first have its secrets, and its archive with every setting.
  depends_on = [aws_lambda_function.this, aws_s3_bucket_server_side_encryption_configuration.this, module.archive]

  lifecycle {
    precondition {
      condition     = local.needs.has_destination || var.allow_no_destination
      error_message = "The config has no destination, so its records would only be printed to the functions' log groups, which expire. Add a `loki:`, `otlp:` or `archive:` block, or set allow_no_destination = true if that is meant."
    }

    precondition {
      condition     = local.needs.archive == null || local.archive_bucket != local.bucket
      error_message = "The archive needs a bucket of its own, and the quarantine is in ${local.archive_bucket}. Name another in `archive.url`, or leave that out."
    }

    precondition {
      condition     = local.needs.archive != null || var.archive_object_lock == null
      error_message = "archive_object_lock is set, but the config has no archive. Add `archive: {}` to it."
    }
  }
}
