# `tidemark schema` lists every key.

# On Lambda, checkpoints and the quarantine must be in AWS. Without these they are in .tidemark, beside this file.
# state: dynamodb://tidemark
# quarantine: s3://my-bucket/tidemark

# Without this block, entries are printed on standard output. Loki gets them too once you add it.
# loki:
#   url: https://loki.example.com
#   username: "123456"
#   password: ${LOKI_TOKEN}

# Keeps every record, however old, and holds what Loki lacks while it is down.
# archive:
#   url: archive    # a folder, or s3://BUCKET/PREFIX

orgs:
  prod:
    login_url: https://example.my.salesforce.com
    client_id: ${SF_CLIENT_ID}
    client_secret: ${SF_CLIENT_SECRET}

sources:
  elf:
    type: eventlogfile
    event_types: ["*"]

  audit:
    type: eventlog_objects
    # The trail holds only the Id of who acted, so their name is asked for too.
    objects: [{name: SetupAuditTrail, fields: ["*", CreatedBy.Username]}]

  # `tidemark presets` lists the APIs that take only a few lines.
  # okta:
  #   type: http
  #   preset: okta
  #   url: https://example.okta.com
  #   token: ${OKTA_TOKEN}
