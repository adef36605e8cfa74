variable "name" {
  description = "The function's name."
  type        = string
}

variable "region" {
  description = "The region, for the role's name."
  type        = string
}

variable "config_file" {
  description = "The path of the config."
  type        = string
}

variable "bucket" {
  description = "Where the config is uploaded to be checked."
  type        = string
}

variable "key" {
  description = "Its key there."
  type        = string
}

variable "package" {
  description = "The monitor's zip."
  type        = object({ file = string, bucket = string, key = string, hash = string })
}

variable "statements" {
  description = "What the function may do, beside writing its log."
  type        = any
}

variable "trust_policy" {
  description = "Who may assume its role."
  type        = string
}

variable "architecture" {
  description = "As the root module's."
  type        = string
}

variable "environment" {
  description = "As the root module's."
  type        = map(string)
}

variable "layers" {
  description = "As the root module's."
  type        = list(string)
}

variable "vpc" {
  description = "As the root module's."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
}

variable "vpc_release_seconds" {
  description = "As the root module's."
  type        = number
}

variable "kms_key_arn" {
  description = "As the root module's."
  type        = string
}

variable "log_retention_days" {
  description = "As the root module's."
  type        = number
}

variable "permissions_boundary_arn" {
  description = "As the root module's."
  type        = string
}

variable "tags" {
  description = "As the root module's."
  type        = map(string)
}
