# Object Lock is a resource of its own: this one's `object_lock_enabled` would replace a bucket that lacks it.
resource "aws_s3_bucket" "this" {
  bucket        = var.bucket
  force_destroy = !var.deletion_protection
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "this" {
  bucket                  = aws_s3_bucket.this.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_versioning" "this" {
  bucket = aws_s3_bucket.this.id

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_s3_bucket_server_side_encryption_configuration" "this" {
  bucket = aws_s3_bucket.this.id

  rule {
    bucket_key_enabled = var.kms_key_arn != null

    apply_server_side_encryption_by_default {
      sse_algorithm     = var.kms_key_arn == null ? "AES256" : "aws:kms"
      kms_master_key_id = var.kms_key_arn
    }
  }
}

resource "aws_s3_bucket_policy" "this" {
  bucket = aws_s3_bucket.this.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Sid       = "TlsOnly"
        Effect    = "Deny"
        Principal = "*"
        Action = [
          "s3:DeleteObject", "s3:DeleteObjectVersion", "s3:GetObject", "s3:GetObjectVersion",
          "s3:ListBucket", "s3:ListBucketVersions", "s3:PutObject",
        ]
        Resource  = [local.bucket_arn, "${local.bucket_arn}/*"]
        Condition = { Bool = { "aws:SecureTransport" = "false" } }
      },
      {
        Sid       = "NeverOverwrite"
        Effect    = "Deny"
        Principal = "*"
        Action    = ["s3:PutObject"]
        Resource  = local.object_arns
        Condition = { Null = { "s3:if-none-match" = "true" } }
      },
    ]
  })

  # S3 refuses two changes to a bucket's settings at once.
  depends_on = [aws_s3_bucket_public_access_block.this]
}

# No rule covers `chains/`, by which `verify` tells an expired object from a removed one.
resource "aws_s3_bucket_lifecycle_configuration" "this" {
  count = var.keep_days == null ? 0 : 1

  bucket = aws_s3_bucket.this.id

  rule {
    id     = "expire-the-records"
    status = "Enabled"

    filter {
      prefix = "${var.prefix}data/"
    }

    expiration {
      days = var.keep_days
    }

    # S3 counts from when a version was hidden, and someone may delete an object on its first day.
    noncurrent_version_expiration {
      noncurrent_days = var.keep_days
    }
  }

  depends_on = [aws_s3_bucket_versioning.this, var.checked]
}

resource "aws_s3_bucket_object_lock_configuration" "this" {
  count = var.object_lock == null ? 0 : 1

  bucket = aws_s3_bucket.this.id

  rule {
    default_retention {
      mode = var.object_lock.mode
      days = var.object_lock.days
    }
  }

  depends_on = [aws_s3_bucket_versioning.this]

  lifecycle {
    precondition {
      condition     = var.object_lock.days <= coalesce(var.keep_days, var.object_lock.days)
      error_message = "archive_object_lock would hold records for longer than `archive.keep` lets them stay. Lower its days to ${coalesce(var.keep_days, 0)}, or raise `archive.keep`."
    }
  }
}
