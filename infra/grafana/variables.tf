variable "loki_uid" {
  description = "The uid of the Loki data source. In Grafana Cloud it is grafanacloud-logs."
  type        = string
}

variable "folder" {
  description = "The title of the folder that is made for them."
  type        = string
  default     = "Tidemark"
  nullable    = false
}

variable "contact_point" {
  description = "The name of the contact point for every rule. Without one, your notification policies decide."
  type        = string
  default     = null
}

variable "detections" {
  description = "False installs only the alerts about Tidemark itself."
  type        = bool
  default     = true
  nullable    = false
}

variable "left_out" {
  description = "Rules that are not installed, by their `alert`."
  type        = set(string)
  default     = []
  nullable    = false
}
