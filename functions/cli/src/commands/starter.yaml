# `tidemark schema` lists every key.

# On Lambda, checkpoints and the quarantine must be in AWS. Without these they are folders under .tidemark.
# state: dynamodb://tidemark
# quarantine: s3://my-bucket/tidemark

# Without this block, entries are printed on standard output. The cursors move either way.
# loki:
#   url: https://loki.example.com
#   username: "123456"
#   password: ${LOKI_TOKEN}

orgs:
  prod:
    login_url: https://example.my.salesforce.com
    client_id: ${SF_CLIENT_ID}
    client_secret: ${SF_CLIENT_SECRET}

sources:
  elf:
    type: eventlogfile
    event_types: ["*"]
    # Without the Event Monitoring add-on, an org has only daily files, and keeps them for one day:
    # interval: Daily
    # retention: 1d

  audit:
    type: eventlog_objects
    objects: [SetupAuditTrail]

  # okta:
  #   type: http
  #   preset: okta
  #   url: https://example.okta.com
  #   token: ${OKTA_TOKEN}
