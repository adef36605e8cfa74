# The archive's bucket, signing key and Athena table. As one module, they can leave the state together.

terraform {
  required_version = ">= 1.6"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

variable "name" {
  description = "The deployment's name."
  type        = string
}

variable "partition" {
  description = "The AWS partition."
  type        = string
}

variable "bucket" {
  description = "The bucket's name."
  type        = string
}

variable "prefix" {
  description = "Where the archive is in the bucket. It ends in a slash, unless it is empty."
  type        = string
}

variable "keep_days" {
  description = "When records expire. Null is never."
  type        = number
}

variable "object_lock" {
  description = "The default retention of each object, if any."
  type        = object({ mode = string, days = number })
}

variable "makes_key" {
  description = "Whether to make a signing key."
  type        = bool
}

variable "kms_key_arn" {
  description = "The key that encrypts the bucket, if it is not S3's own."
  type        = string
}

variable "deletion_protection" {
  description = "False lets the bucket and the key be deleted."
  type        = bool
}

variable "tags" {
  description = "Tags for every resource that takes them."
  type        = map(string)
}

locals {
  # From the name, so that the first plan shows the bucket's policy.
  bucket_arn = "arn:${var.partition}:s3:::${aws_s3_bucket.this.bucket}"
  url        = "s3://${aws_s3_bucket.this.bucket}/${var.prefix}"
  # All that a run writes.
  object_arns = formatlist("${local.bucket_arn}/%s%s/*", var.prefix, ["data", "chains"])
}

variable "checked" {
  description = "Anything that is known only once the config has passed its check. The expiry waits for it."
  type        = any
}
