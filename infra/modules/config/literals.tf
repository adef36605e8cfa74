# Finds secrets that are written out in the config, which would leave them readable in the bucket.

locals {
  # The blocks that take `tls` and `proxy`.
  connections = merge(
    { loki = local.loki, otlp = local.otlp },
    { for name, org in local.orgs : "orgs.${name}" => org },
    { for name, source in local.sources : "sources.${name}" => source },
  )

  # Each with the start of its paths.
  blocks_with_secrets = {
    file   = { "" = local.config }
    org    = { for name, org in local.orgs : "orgs.${name}." => org }
    source = { for path, block in local.blocks_with_keys : "${path}." => block }
  }

  secret_settings = merge(concat(
    [{ "archive.signing_key" = local.signing_key }],
    [for path, block in local.connections : { "${path}.tls.client_key" = try(block.tls.client_key, null) }],
    flatten([
      for kind, blocks in local.blocks_with_secrets : [
        for start, block in blocks : [
          for keys in [for path in local.product.secrets[kind] : split(".", path)] : {
            "${start}${join(".", keys)}" = try(
              block[keys[0]][keys[1]][keys[2]],
              length(keys) == 2 ? block[keys[0]][keys[1]] : block[one(keys)],
              null,
            )
          }
        ]
      ]
    ]),
    flatten([
      for name, source in local.sources : [
        [
          for input in try(local.preset_of[name].secret, []) :
          { "sources.${name}.with.${input}" = try(source.with[input].private_key, source.with[input], null) }
        ],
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
    { for path, block in local.blocks_with_keys : path => block if !can(block.type) || try(trimspace(block.type), "") == "http" },
    { for path, block in local.blocks_with_keys : "${path}.oauth2" => { fields = try(block.oauth2.fields, null) } },
    {
      # One that is filled in for each request is no literal.
      for path, block in local.blocks_with_keys : "${path}.hmac" => {
        headers = try({ for key, value in block.hmac.headers : key => value if !can(regex("(?:^|[^{$])[{]\\w+[}]", value)) }, null)
      }
    },
  )
  request_values = flatten([
    for path, block in local.requests : [
      for part in ["headers", "query", "body", "fields"] : [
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
    { for path, block in local.requests : "${path}.url" => try(trimspace(block.url), "") },
    { for path, block in local.blocks_with_keys : "${path}.oauth2.token_url" => try(trimspace(block.oauth2.token_url), "") },
  )
  # A preset says which of its inputs are secrets.
  own_inputs = flatten([
    for name, inputs in local.inputs_of :
    [
      for input, value in inputs : [
        for member, it in try(merge(value), { "" = value }) :
        { path = trimsuffix("sources.${name}.with.${input}.${member}", "."), name = "${input}${member}", value = it }
      ]
    ]
    if !can(local.declared_inputs[name])
  ])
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
      for it in concat(local.request_values, local.url_values, local.own_inputs) : { path = it.path, json = jsonencode(it.value), is_guess = true }
      if !contains(var.not_secret, it.path) && anytrue([
        can(regex(local.sign_of_a_secret, it.name)),
        can(regex("^(?:Bearer|Basic) ", it.value)),
        lower(it.name) == "code" && try(length(regexall(local.plain_code, it.value)) == 0, false),
      ])
    ],
  )

  # Each with the inputs that stand in it.
  filled_candidates = [
    for it in local.candidates : merge(it, {
      json = join("", concat([it.json], flatten([
        for name, inputs in local.inputs_of : [
          for found in regexall(local.placeholder, it.json) :
          try(jsonencode(inputs[found[0]][found[1]]), jsonencode(inputs[found[0]]), "")
        ] if startswith(it.path, "sources.${name}.")
      ])))
    })
  ]

  # The message names the setting and never its value.
  literal_problems = distinct([
    for it in local.filled_candidates :
    "${split(":", it.path)[0]}: this is a literal secret; store it in AWS and write $${aws-sm:NAME} or $${aws-ssm:NAME}${it.is_guess ? ", or list this path in `not_secret`" : ""}"
    if !contains(["null", "true", "false", "\"\""], it.json) && !can(regex(local.reference, replace(it.json, local.escape, "")))
  ])
}
