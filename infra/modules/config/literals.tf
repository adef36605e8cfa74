# Finds secrets that are written out in the config, which would leave them readable in the bucket.

locals {
  # The blocks that take `tls` and `proxy`.
  connections = merge(
    { loki = local.loki, otlp = local.otlp },
    { for name, org in local.orgs : "orgs.${name}" => org },
    { for name, source in local.sources : "sources.${name}" => source },
  )

  secret_settings = merge(concat(
    [{ quarantine_key = local.quarantine_key, "archive.signing_key" = local.signing_key }],
    [for key in ["password", "bearer_token"] : { "loki.${key}" = try(local.loki[key], null) }],
    [for key in ["password", "bearer_token"] : { "loki.read.${key}" = try(local.loki.read[key], null) }],
    [for path, block in local.connections : { "${path}.tls.client_key" = try(block.tls.client_key, null) }],
    flatten([
      for name, org in local.orgs :
      [for key in ["client_secret", "private_key"] : { "orgs.${name}.${key}" = try(org[key], null) }]
    ]),
    flatten([
      for name, source in local.sources : [
        [for key in ["token", "password", "key"] : { "sources.${name}.${key}" = try(source[key], null) }],
        [for key in ["oauth2", "entra"] : { "sources.${name}.${key}.client_secret" = try(source[key].client_secret, null) }],
        [
          for index, transform in try(flatten([source.transforms]), []) :
          { "sources.${name}.transforms.${index}.salt" = try(transform.salt, null) }
        ],
      ]
    ]),
  )...)

  # These mix credentials with ordinary values, and only a name tells them apart.
  sign_of_a_secret = "(?i)auth|token|key|secret|pass|pwd|cookie|sig|credential|jwt"
  # Azure Functions takes its key as `code`, where other APIs take a status or a country.
  plain_code  = "^(?:.{0,3}|[0-9]+)$"
  json_string = "\"((?:[^\"\\\\]|\\\\.)*)\""
  json_member = "${local.json_string}:(\"(?:[^\"\\\\]|\\\\.)*\"|-?[0-9]+|\\[[^\\[\\]{]*\\])"
  requests = merge(
    { otlp = local.otlp },
    { for name, source in local.sources : "sources.${name}" => source if local.type_of[name] == "http" },
  )
  request_values = flatten([
    for path, block in local.requests : [
      for part in ["headers", "query", "body"] : [
        [
          for key, value in try(merge(block[part]), merge(jsondecode(block[part])), {}) :
          { path = "${path}.${part}.${key}", name = key, value = value }
        ],
        # Members at any depth. A body may also be written as JSON text.
        [
          for member in regexall(local.json_member, try(jsonencode(jsondecode(block[part])), jsonencode(block[part]), "")) :
          { path = "${path}.${part}.${member[0]}", name = member[0], value = try(jsondecode(member[1]), member[1]) }
        ],
      ]
    ]
  ])

  urls = merge(
    {
      for path, setting in local.settings : path => try(tostring(jsondecode(setting.json)), "")
      if contains(["url", "path", "login_url", "endpoint"], setting.key) && setting.json != "null"
    },
    { for name, source in local.sources : "sources.${name}.oauth2.token_url" => try(trimspace(source.oauth2.token_url), "") },
  )
  url_values = flatten([
    for path, url in local.urls : [
      for pair in regexall("[?&]([^=&]+)=([^&]*)", url) : { path = "${path}.${pair[0]}", name = pair[0], value = pair[1] }
    ]
  ])

  candidates = concat(
    [for path, value in local.secret_settings : { path = path, json = jsonencode(value), is_guess = false }],
    [
      for path, url in local.urls :
      { path = path, json = jsonencode(try(regex("^\\w+://[^/@:]*:([^/@]*)@", url)[0], null)), is_guess = false }
    ],
    [
      # A proxy's password, or a user's name that stands alone and so is a token.
      for path, block in local.connections :
      { path = "${path}.proxy", json = jsonencode(try(regex("^\\s*\\w+://(?:(?:[$][{][^}]*[}]|[^:@$])*:)?(.*)@", block.proxy)[0], null)), is_guess = false }
    ],
    [
      for it in concat(local.request_values, local.url_values) : { path = it.path, json = jsonencode(it.value), is_guess = true }
      if !contains(var.not_secret, it.path) && anytrue([
        can(regex(local.sign_of_a_secret, it.name)),
        can(regex("^(?:Bearer|Basic) ", it.value)),
        lower(it.name) == "code" && try(length(regexall(local.plain_code, it.value)) == 0, false),
      ])
    ],
  )

  # The message names the setting and never its value.
  literal_problems = distinct([
    for it in local.candidates :
    "${it.path}: this is a literal secret; store it in AWS and write $${aws-sm:NAME} or $${aws-ssm:NAME}${it.is_guess ? ", or list this path in `not_secret`" : ""}"
    if !contains(["null", "true", "false", "\"\""], it.json) && !can(regex(local.reference, replace(it.json, local.escape, "")))
  ])
}
