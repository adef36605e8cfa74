# Replace the hosts and the user, and create the two secrets. The module provides `state` and `quarantine`.

loki:
  url: https://loki.example.com
  username: "123456"
  password: ${aws-sm:tidemark/loki#token}
  # The audit queries Loki. If the token above may only write, give it one that may read.
  # read:
  #   password: ${aws-sm:tidemark/loki-read#token}

# Keeps every record in a bucket that the module makes.
# archive:
#   keep: 400d

orgs:
  prod:
    login_url: https://example.my.salesforce.com
    client_id: ${aws-sm:tidemark/salesforce#client_id}
    client_secret: ${aws-sm:tidemark/salesforce#client_secret}

sources:
  elf:
    type: eventlogfile
    event_types: ["*"]

  audit:
    type: eventlog_objects
    objects: [SetupAuditTrail, VerificationHistory]
