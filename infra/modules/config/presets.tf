# Checks each source's `preset`, `with` and `streams`, by what the product's tests write into presets.json.

locals {
  catalogue = jsondecode(file("${path.module}/presets.json"))
  apis      = { for name, source in local.sources : name => source if local.type_of[name] == "http" }

  # One that is a reference is known only when the function runs.
  preset_name = {
    for name, source in local.apis : name => lower(trimspace(source.preset))
    if try(!strcontains(source.preset, "$${"), false)
  }
  preset_of = { for name, preset in local.preset_name : name => local.catalogue[preset] if can(local.catalogue[preset]) }

  inputs_of  = { for name, source in local.apis : name => try(merge(source.with), {}) }
  streams_of = { for name, source in local.apis : name => try([for it in flatten([source.streams]) : it if it != null], []) }

  # A source, and each of its streams that has keys of its own.
  blocks_with_keys = merge(
    { for name, source in local.sources : "sources.${name}" => source },
    [
      for name, streams in local.streams_of :
      { for index, stream in streams : "sources.${name}.streams.${index}" => stream if can(stream.name) }
    ]...
  )

  # The main stream has the source's own key.
  stream_names = {
    for name, streams in local.streams_of : name => setsubtract(
      [for it in concat(streams, length(streams) > 0 ? [] : try(local.preset_of[name].reads, [])) : try(lower(it.name), lower(it), "")],
      try([lower(local.preset_of[name].main)], []),
    )
  }

  inputs_used = {
    for name, source in local.apis : name => [for found in regexall(local.placeholder, jsonencode(source)) : found[0]]
  }
  declared_inputs = { for name, preset in local.preset_of : name => preset.inputs if length(preset.inputs) > 0 }
  placeholder     = "[{][{] *([A-Za-z_][\\w-]*)(?:[.]([\\w-]+))? *[}][}]"

  # What each set of inputs that holds the given ones would add. Other keys of the user's may replace any input.
  inputs_to_add = {
    for name, preset in local.preset_of : name => [
      for inputs in preset.complete[join("+", compact([
        "with",
        can(local.apis[name].url) ? "url" : "",
        anytrue([for key in ["token", "username", "headers"] : can(local.apis[name][key])]) ? "login" : "",
      ]))] : setsubtract(inputs, keys(local.inputs_of[name]))
      if length(setsubtract(setintersection(keys(local.inputs_of[name]), preset.inputs), inputs)) == 0
    ]
    if !anytrue([for key in ["hmac", "path"] : can(local.apis[name][key])]) &&
    length(setsubtract(try(keys(local.apis[name].oauth2), []), ["scope", "audience", "dpop"])) == 0 &&
    !anytrue([for stream in local.streams_of[name] : can(stream.url) || can(stream.token)])
  }

  preset_problems = flatten([
    [
      for name, preset in local.preset_name :
      "sources.${name}.preset: write one of ${join(", ", keys(local.catalogue))}" if !can(local.catalogue[preset])
    ],
    [
      for name, inputs in local.inputs_of : [
        for input in setsubtract(keys(inputs), lookup(local.declared_inputs, name, local.inputs_used[name])) :
        "sources.${name}.with.${split(":", input)[0]}: there is no such input; remove it${try(" or use one of ${join(", ", local.declared_inputs[name])}", "")}"
      ] if can(local.preset_of[name]) || !can(local.apis[name].preset)
    ],
    [
      for name, used in local.inputs_used : [
        for input in setsubtract(used, concat(keys(local.inputs_of[name]), ["origin", "stream"])) :
        "sources.${name}.with: `${input}` is missing; add it"
      ] if(can(local.apis[name].with) || can(local.apis[name].streams)) && !can(local.apis[name].preset)
    ],
    [
      for name, options in local.inputs_to_add : (
        length(options) == 0
        ? "sources.${name}: the preset lacks `url` or a credential, or its inputs do not go together; see `tidemark presets ${local.preset_name[name]}`"
        : "sources.${name}.with: an input is missing; add ${join(", ", options[0])}"
      ) if !anytrue([for missing in options : length(missing) == 0])
    ],
    [
      for name, preset in local.preset_of : [
        for stream in local.streams_of[name] :
        "sources.${name}.streams: the preset has no stream `${try(stream.name, stream)}`; see `tidemark presets ${local.preset_name[name]}`"
        if try(!contains([for known in preset.streams : lower(known)], lower(trimspace(try(stream.name, stream)))), false) &&
        !anytrue([for key in ["url", "path", "query", "body"] : can(stream[key])])
      ]
    ],
  ])
}
