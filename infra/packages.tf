# Where each binary's zip comes from: a release, S3 or a folder.

locals {
  binaries  = toset([for it in local.needs.kinds : it.binary])
  zip_names = { for binary in local.binaries : binary => "tidemark-${binary}-${local.needs.version}-${var.architecture}.zip" }

  origins      = [for name, is_given in { release = var.package_release != null, s3 = var.package_s3 != null } : name if is_given]
  origin       = try(local.origins[0], "folder")
  package_dir  = coalesce(var.package_dir, "${path.module}/../dist")
  download_dir = "${path.root}/.terraform/tidemark/${var.name}"

  files = {
    for binary in local.binaries : binary => [
      for file in fileset(local.package_dir, "tidemark-${binary}-[0-9]*-${var.architecture}.zip") : "${local.package_dir}/${file}"
    ] if local.origin == "folder"
  }
  lacking_zips = [for binary, files in local.files : "tidemark-${binary}-VERSION-${var.architecture}.zip" if length(files) != 1]

  packages = merge(
    {
      for binary, files in local.files : binary => {
        name = basename(try(files[0], "")), file = try(files[0], "lacking"), bucket = null, key = null
        hash = try(filebase64sha256(files[0]), null)
      }
    },
    {
      for binary, zip in data.aws_s3_object.package :
      binary => { name = local.zip_names[binary], file = null, bucket = zip.bucket, key = zip.key, hash = zip.etag }
    },
    {
      for binary, zip in aws_s3_object.package :
      binary => { name = local.zip_names[binary], file = null, bucket = zip.bucket, key = zip.key, hash = zip.source_hash }
    },
  )
}

data "aws_s3_object" "package" {
  for_each = { for binary, name in local.zip_names : binary => name if local.origin == "s3" }

  bucket = var.package_s3.bucket
  key    = "${var.package_s3.prefix}${each.value}"
}

resource "terraform_data" "download" {
  for_each = { for binary, name in local.zip_names : binary => name if local.origin == "release" }

  triggers_replace = [var.package_release, each.value, local.bucket, local.own_prefix]

  provisioner "local-exec" {
    command = "bash \"$SCRIPT\""
    environment = {
      SCRIPT           = abspath("${path.module}/download-zip")
      RELEASE          = trimsuffix(var.package_release.url, "/")
      CHECKSUMS_SHA256 = var.package_release.checksums_sha256
      ZIP              = each.value
      FOLDER           = abspath(local.download_dir)
    }
  }
}

# A later apply may run on another machine, which has not downloaded it.
resource "aws_s3_object" "package" {
  for_each = terraform_data.download

  bucket      = local.bucket
  key         = "${local.own_prefix}packages/${local.zip_names[each.key]}"
  source      = "${local.download_dir}/${local.zip_names[each.key]}"
  source_hash = each.value.id

  depends_on = [aws_s3_bucket_server_side_encryption_configuration.this]
}
