variable "config_file" {
  description = "The path of the tidemark.yaml."
  type        = string

  validation {
    condition     = fileexists(var.config_file)
    error_message = "config_file must be the path of a file; `tidemark init` writes one."
  }
}

variable "package_release" {
  description = "Takes the zips from the release that this module is from: { url = \"https://github.com/OWNER/tidemark/releases/download/v1.2.3\" }. `checksums_sha256` pins its SHA256SUMS."
  type        = object({ url = string, checksums_sha256 = optional(string, "") })
  default     = null

  validation {
    condition     = var.package_release == null || can(regex("^(https://|http://127\\.0\\.0\\.1:[0-9]+(/|$))", var.package_release.url))
    error_message = "package_release must have a url that starts with https://."
  }
}

variable "package_s3" {
  description = "Takes the zips from a bucket in this region: { bucket = \"artifacts\", prefix = \"tidemark/\" }."
  type        = object({ bucket = string, prefix = optional(string, "") })
  default     = null
}

variable "package_dir" {
  description = "Takes the zips from a folder. With none of the three, it is `dist` beside this module's folder, where package.py writes."
  type        = string
  default     = null
}

variable "name" {
  description = "The start of every resource's name."
  type        = string
  default     = "tidemark"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,22}[a-z0-9]$", var.name))
    error_message = "name must be 3 to 24 lower-case letters, digits and hyphens, from a letter to a letter or digit."
  }
}

variable "feed_schedules" {
  description = "A further schedule for single feeds, by key: { \"elf:API\" = \"5m\" }."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "not_secret" {
  description = "Headers and parameters of `http` sources and `otlp` whose names only look like a secret's: [\"sources.crm.query.sort_key\"]."
  type        = set(string)
  default     = []
  nullable    = false
}

variable "memory_mb" {
  description = "The memory of each source function, which also sets its share of a core. The audit has as much, and 256 at least."
  type        = number
  default     = 256
  nullable    = false

  validation {
    condition     = var.memory_mb >= 128 && var.memory_mb <= 10240 && var.memory_mb % 1 == 0
    error_message = "memory_mb must be a whole number from 128 to 10240."
  }
}

variable "timeout_seconds" {
  description = "The longest run of each source function and of the audit. A killed run holds its feeds' leases for this long. Pub/Sub needs 360 to hear from a quiet topic and renew its position."
  type        = number
  default     = 420
  nullable    = false

  validation {
    condition     = var.timeout_seconds >= 10 && var.timeout_seconds <= 900 && var.timeout_seconds % 1 == 0
    error_message = "timeout_seconds must be a whole number from 10 to 900."
  }
}

variable "function_sizes" {
  description = "Memory and timeout for single functions: { eventlogfile = { memory_mb = 1024 } }."
  type        = map(object({ memory_mb = optional(number), timeout_seconds = optional(number) }))
  default     = {}
  nullable    = false

  validation {
    condition = alltrue([
      for size in var.function_sizes :
      coalesce(size.memory_mb, 128) >= 128 && coalesce(size.memory_mb, 128) <= 10240 &&
      coalesce(size.timeout_seconds, 10) >= 10 && coalesce(size.timeout_seconds, 10) <= 900
    ])
    error_message = "function_sizes must keep memory_mb from 128 to 10240, and timeout_seconds from 10 to 900."
  }
}

variable "architecture" {
  description = "The architecture that the zips were built for."
  type        = string
  default     = "x86_64"
  nullable    = false

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "architecture must be x86_64 or arm64."
  }
}

variable "vpc" {
  description = "Runs the functions in these subnets, which need a route to AWS's services, the sources and the destinations."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
  default     = null

  validation {
    condition = var.vpc == null ? true : (
      length(var.vpc.subnet_ids) > 0 && alltrue([for id in var.vpc.subnet_ids : startswith(id, "subnet-")]) &&
      length(var.vpc.security_group_ids) > 0 && alltrue([for id in var.vpc.security_group_ids : startswith(id, "sg-")])
    )
    error_message = "vpc must have at least one subnet-... id and one sg-... id."
  }
}

variable "vpc_release_seconds" {
  description = "How long a destroy keeps the roles after the functions, so that Lambda can remove their network interfaces."
  type        = number
  default     = 1200
  nullable    = false

  validation {
    condition     = var.vpc_release_seconds >= 0 && var.vpc_release_seconds % 1 == 0
    error_message = "vpc_release_seconds must be a whole number from 0."
  }
}

variable "own_functions" {
  description = "Sources that are polled and audited by functions and roles of their own: { okta = {}, crm = { outside_vpc = true } }."
  type = map(object({
    vpc         = optional(object({ subnet_ids = list(string), security_group_ids = list(string) }))
    outside_vpc = optional(bool, false)
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for it in var.own_functions : it.vpc == null || !it.outside_vpc])
    error_message = "own_functions must not give one source both vpc and outside_vpc."
  }
}

variable "environment" {
  description = "Further variables for every function, which the config may refer to. They are no place for a secret."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = !anytrue([for name in keys(var.environment) : can(regex("^TIDEMARK_(CONFIG|STATE|QUARANTINE|ARCHIVE|NAMESPACE)", name))])
    error_message = "environment must not have the variables that the module sets itself, such as TIDEMARK_STATE."
  }
}

variable "layers" {
  description = "The ARNs of layers for every function. The config may refer to their files, under /opt."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "existing_table" {
  description = "A table of yours, with the string key `pk`, for this deployment alone: { name = \"checkpoints\" }."
  type        = object({ name = string })
  default     = null
}

variable "existing_bucket" {
  description = "A bucket of yours for the config and the quarantine: { name = \"security\", prefix = \"tidemark/\" }."
  type        = object({ name = string, prefix = optional(string, "") })
  default     = null

  validation {
    condition     = var.existing_bucket == null || can(regex("^([\\w.=-]+/)*$", var.existing_bucket.prefix))
    error_message = "existing_bucket must have a prefix such as tidemark/, which ends in a slash, or none."
  }
}

variable "existing_topic" {
  description = "A topic of yours for the alarms, whose policy lets CloudWatch publish: { arn = \"arn:aws:sns:...\" }."
  type        = object({ arn = string })
  default     = null
}

variable "history_concurrency" {
  description = "How many spans of one `backfill --remote` or `audit --remote` run side by side."
  type        = number
  default     = 4
  nullable    = false

  validation {
    condition     = var.history_concurrency >= 1 && var.history_concurrency <= 40 && var.history_concurrency % 1 == 0
    error_message = "history_concurrency must be a whole number from 1 to 40."
  }
}

variable "kms_key_arn" {
  description = "Your own key for the table, the buckets, the log groups and the topic. `modules/key` makes one with the policy that those need."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key_arn == null || can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[\\w-]+$", var.kms_key_arn))
    error_message = "kms_key_arn must be the ARN of a key, not of an alias."
  }
}

variable "secret_kms_key_arns" {
  description = "Your own keys, if any, that the config's secrets and parameters are encrypted with."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.secret_kms_key_arns : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[\\w-]+$", arn))])
    error_message = "secret_kms_key_arns must be ARNs of keys, not of aliases."
  }
}

variable "permissions_boundary_arn" {
  description = "The permissions boundary of every role."
  type        = string
  default     = null

  validation {
    condition     = var.permissions_boundary_arn == null || can(regex("^arn:[a-z-]+:iam::([0-9]{12}|aws):policy/.+$", var.permissions_boundary_arn))
    error_message = "permissions_boundary_arn must be the ARN of an IAM policy."
  }
}

variable "sign_archive" {
  description = "False makes no signing key, so the archive is unsigned unless the config names a key."
  type        = bool
  default     = true
  nullable    = false
}

variable "archive_object_lock" {
  description = "Locks each new object of the archive: { mode = \"GOVERNANCE\", days = 365 }. Nobody can lift COMPLIANCE."
  type        = object({ mode = string, days = number })
  default     = null

  validation {
    condition = var.archive_object_lock == null ? true : try(
      contains(["GOVERNANCE", "COMPLIANCE"], var.archive_object_lock.mode) &&
      var.archive_object_lock.days >= 1 && var.archive_object_lock.days <= 36500 && var.archive_object_lock.days % 1 == 0,
      false,
    )
    error_message = "archive_object_lock must have the mode GOVERNANCE or COMPLIANCE, and a whole number of days from 1 to 36500."
  }
}

variable "log_retention_days" {
  description = "How long the functions' logs are kept."
  type        = number
  default     = 30
  nullable    = false

  validation {
    condition     = contains([1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653], var.log_retention_days)
    error_message = "log_retention_days must be a period that CloudWatch Logs offers, such as 7, 14, 30, 90 or 365."
  }
}

variable "alarm_emails" {
  description = "Addresses to subscribe to the alarms' topic. Each must confirm by mail. With none, the plan fails."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for address in var.alarm_emails : can(regex("^[^@ ]+@[^@ ]+$", address))])
    error_message = "alarm_emails must be mail addresses."
  }
}

variable "allow_no_alarm_emails" {
  description = "True lets alarm_emails be empty, for those who subscribe to the output topic_arn in another way."
  type        = bool
  default     = false
  nullable    = false
}

variable "allow_no_destination" {
  description = "True deploys a config with none of `loki:`, `otlp:` and `archive:`. Its records are only printed to the functions' log groups."
  type        = bool
  default     = false
  nullable    = false
}

variable "deletion_protection" {
  description = "False lets a destroy delete the checkpoints, the quarantine, the archive and its key. Apply it first."
  type        = bool
  default     = true
  nullable    = false
}

variable "tags" {
  description = "Tags for every resource that takes them."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition = length(var.tags) <= 50 && alltrue([
      for key, value in var.tags : length(key) > 0 && length(key) <= 128 && length(value) <= 256 && !startswith(lower(key), "aws:")
    ])
    error_message = "tags must be at most 50, with keys of 1 to 128 characters that do not start with aws:, and values of up to 256."
  }
}
