# No policy, function, schedule, expiry or config is made or changed before the product's own code has accepted the config.
# Terraform does not let a removal wait.
module "check" {
  source = "./modules/check"

  name        = "${var.name}-check"
  region      = local.region
  config_file = var.config_file
  bucket      = local.bucket
  key         = local.candidate_key
  package     = local.packages.monitor
  statements = [
    for it in concat(local.key_statements.reader, [
      local.log_key_statement,
      merge(local.vpc_statement, { Resource = var.vpc == null ? [] : ["*"] }),
      { Sid = "ReadCandidate", Action = ["s3:GetObject"], Resource = ["${local.bucket_arn}/${local.candidate_key}"] },
    ]) : merge({ Effect = "Allow" }, it) if length(it.Resource) > 0
  ]

  trust_policy             = local.trust_policies.lambda
  architecture             = var.architecture
  environment              = var.environment
  layers                   = var.layers
  vpc                      = var.vpc
  vpc_release_seconds      = var.vpc_release_seconds
  kms_key_arn              = var.kms_key_arn
  log_retention_days       = var.log_retention_days
  permissions_boundary_arn = var.permissions_boundary_arn
  tags                     = var.tags

  depends_on = [aws_s3_bucket_server_side_encryption_configuration.this, terraform_data.inputs]
}

# What no single variable's validation can see.
resource "terraform_data" "inputs" {
  lifecycle {
    precondition {
      condition     = length(local.origins) + (var.package_dir == null ? 0 : 1) <= 1
      error_message = "Give only one of package_release, package_s3 and package_dir."
    }

    precondition {
      condition     = length(local.lacking_zips) == 0
      error_message = <<-END
        ${local.package_dir} must hold exactly one ${join(" and one ", local.lacking_zips)}; run infra/package.py, or say where the zips are with one of these:
          package_release = { url = "https://github.com/OWNER/tidemark/releases/download/v${local.needs.version}" }
          package_s3      = { bucket = "BUCKET", prefix = "tidemark/" }
          package_dir     = "FOLDER"
      END
    }

    precondition {
      condition     = length(setsubtract(keys(var.function_sizes), setunion(keys(local.needs.kinds), local.binaries))) == 0
      error_message = "function_sizes names a function that the config does not need; use: ${join(", ", keys(local.needs.kinds))}."
    }

    precondition {
      condition     = local.needs.table == null || local.needs.table == local.table
      error_message = "existing_table is another than the config's `state`. Make them the same, or leave `state` out."
    }

    precondition {
      condition     = local.needs.quarantine == null || try(local.needs.quarantine.bucket, null) == local.bucket
      error_message = "existing_bucket is another than that of the config's `quarantine`. Make them the same, or leave `quarantine` out."
    }
  }
}
