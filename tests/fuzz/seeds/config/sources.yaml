orgs:
  a: &org {login_url: "https://a.my.salesforce.com", client_id: id, client_secret: "${file:/s}", api_reserve: 20%}
sources:
  objects:
    type: eventlog_objects
    objects: [LoginHistory, {name: My__c, big_object: true, sample: 0.5, labels: {A: [b]}}]
    transforms:
      - {action: regex_replace, fields: [a.b], pattern: "(x)+", replacement: "${1}"}
      - {action: drop_row, match: {A: "b*"}}
  okta: {type: http, preset: okta, url: "https://a.okta.com", token: "${aws-sm:a#b}", every: PT5M}
  api:
    type: http
    method: POST
    url: https://a.example.com/v1
    body: {limit: 5}
    watermark: {type: integer, from: id, param: since, max_jump: 100}
    paging: {type: offset, page_size: 5}
  orders: {type: cosmos, endpoint: "https://a.example.com", key: a2V5, database: d, container: c}
  stream: {type: pubsub, topics: ["*", /event/A__e]}
