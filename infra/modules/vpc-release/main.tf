# Lambda removes a function's network interfaces only after the function, and with its role. If the role goes first they
# stay, and so do the subnets. A destroy waits here, between the two.

terraform {
  required_version = ">= 1.6"
}

variable "seconds" {
  description = "How long a destroy waits."
  type        = number
}

resource "terraform_data" "this" {
  input = var.seconds

  provisioner "local-exec" {
    when    = destroy
    command = "sleep ${self.input}"
  }
}
