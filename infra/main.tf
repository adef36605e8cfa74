terraform {
  required_version = ">= 1.6"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

module "config" {
  source = "./modules/config"

  config_file       = var.config_file
  feed_schedules    = var.feed_schedules
  not_secret        = var.not_secret
  own_functions     = keys(var.own_functions)
  environment_names = nonsensitive(sensitive(keys(var.environment)))
  has_layers        = length(var.layers) > 0
}

locals {
  needs     = module.config.needs
  account   = data.aws_caller_identity.this.account_id
  partition = data.aws_partition.this.partition
  region    = data.aws_region.this.region

  # The flags have no dimension, so each deployment needs a namespace of its own.
  namespace = "Tidemark/${var.name}"
}
