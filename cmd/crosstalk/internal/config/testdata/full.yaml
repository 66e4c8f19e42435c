version: 1
target: http://127.0.0.1:8000/mcp   # or, for stdio:  command: [node, server.js]
listen: 127.0.0.1:8642
authorized: {by: "security team, ticket 41"}

identities:
  zoe: {token_env: ZOE_TOKEN}
  bob: {subject: bob, scope: [notes:read]}

issuers:
  - issuer: https://login.example.com
    jwks: http://127.0.0.1:9000/jwks
    subject_claim: sub
    same_as: []

login: {listen: 127.0.0.1:8644}

upstreams:
  orders:
    listen: 127.0.0.1:8643
    forward: http://127.0.0.1:9100
    credential: exchange
    audience: https://orders.example.com
    actor: act
    max_scope: [orders:read]

sharing:
  default: ask
  private: ["note://{subject}/**"]
  shared: ["board://team", "tool:post_to_board"]
  trusted: [admin]
  group_claim: org_id

probes:
  records:
    - name: notes
      create: {tool: save_note, arguments: {text: "{{marker}}"}, id: structuredContent.id}
      read: {tool: get_note, arguments: {id: "{{id}}"}}
      uri: "note://{{subject}}/{{id}}"
      update: {tool: edit_note, arguments: {id: "{{id}}", text: "{{marker}}"}}
      delete: {tool: delete_note, arguments: {id: "{{id}}"}}
  delegation:
    - {tool: list_orders, arguments: {query: "{{marker}}"}}
  tasks:
    - {tool: export_notes}

require: [notification, delegation]
waivers:
  - {finding: "3f9c1e0a52b7", reason: "fix ships in 2.1", until: 2027-03-01}
