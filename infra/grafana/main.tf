# Installs the dashboards, the alerts and the detections through Grafana's API, as Grafana Cloud needs.

terraform {
  required_version = ">= 1.6"

  required_providers {
    grafana = {
      source  = "grafana/grafana"
      version = "~> 4.0"
    }
  }
}

locals {
  files  = var.detections ? ["alerts.yaml", "detections.yaml"] : ["alerts.yaml"]
  groups = { for group in flatten([for name in local.files : yamldecode(file("${path.module}/${name}")).groups]) : group.name => group }
  rules  = { for name, group in local.groups : name => [for rule in group.rules : rule if !contains(var.left_out, rule.alert)] }

  seconds_in = { m = 60, h = 3600 }
  duration   = "([0-9]+)([mh])"

  dashboards = { for name in fileset("${path.module}/dashboards", "*.json") : name => jsondecode(file("${path.module}/dashboards/${name}")) }
}

resource "grafana_folder" "this" {
  title = var.folder

  lifecycle {
    precondition {
      condition     = length(setsubtract(var.left_out, flatten([for group in local.groups : [for rule in group.rules : rule.alert]]))) == 0
      error_message = "left_out names a rule that is not installed; write its `alert` as ${join(" or ", local.files)} has it."
    }
  }
}

resource "grafana_dashboard" "this" {
  for_each = local.dashboards

  folder = grafana_folder.this.uid
  config_json = jsonencode(merge(each.value, {
    templating = {
      list = [
        for it in each.value.templating.list :
        merge(it, { for key in ["current"] : key => { value = var.loki_uid } if it.type == "datasource" })
      ]
    }
  }))
}

resource "grafana_rule_group" "this" {
  for_each = { for name, group in local.groups : name => group if length(local.rules[name]) > 0 }

  name             = each.key
  folder_uid       = grafana_folder.this.uid
  interval_seconds = [for it in regexall(local.duration, each.value.interval) : it[0] * local.seconds_in[it[1]]][0]

  dynamic "rule" {
    for_each = local.rules[each.key]

    content {
      name           = rule.value.alert
      condition      = "B"
      for            = try(rule.value["for"], "0s")
      no_data_state  = "OK"
      exec_err_state = "Error"
      labels         = rule.value.labels
      # Grafana's `$value` is a text about every stage.
      annotations = { for name, text in rule.value.annotations : name => replace(text, "$value ", "$values.A.Value ") }

      data {
        ref_id         = "A"
        datasource_uid = var.loki_uid
        query_type     = "instant"
        model          = jsonencode({ refId = "A", queryType = "instant", expr = rule.value.expr })

        relative_time_range {
          from = max([for it in regexall("\\[${local.duration}\\]", rule.value.expr) : it[0] * local.seconds_in[it[1]]]...)
          to   = 0
        }
      }

      # The ruler fires for each series of the result, and each of these is above 0.
      data {
        ref_id         = "B"
        datasource_uid = "-100"
        model = jsonencode({
          refId      = "B"
          type       = "threshold"
          expression = "A"
          conditions = [{ evaluator = { type = "gt", params = [0] } }]
        })

        relative_time_range {
          from = 0
          to   = 0
        }
      }

      dynamic "notification_settings" {
        for_each = var.contact_point[*]

        content {
          contact_point = notification_settings.value
        }
      }
    }
  }
}
