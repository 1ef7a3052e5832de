needless-escape:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"pattern": "^\\d{3}\\-\\d{4}$"}
needless-escape-in-class:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"pattern": "[\\_a]"}
needed-escapes:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"pattern": "^[\\-a]\\/\\.\\\\-$"}
  answers: [{response: "x"}, {response: "-/.\\-", stale: true}]
escape-in-pattern-properties:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"patternProperties": {"\\-": {"type": "string"}}}
unread-pattern-properties:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"patternProperties": {"\\-": {}}}
bare-script:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"pattern": "\\p{Han}"}
named-script:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"pattern": "^\\p{Script=Han}\\p{L}$"}
  answers: [{response: "aa"}, {response: "中a", stale: true}]
empty-classes:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"pattern": "^[^]$|[]"}
  answers: [{response: "ab"}, {response: "\n", stale: true}]
id:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"id": "x", "type": "string"}
id-as-a-property:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"properties": {"id": {"const": {"id": 1}}}}
id-in-unused-definition:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"definitions": {"a": {"id": "x", "type": "string"}}}
id-behind-ref:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"$defs": {"a": {"id": "x", "type": "string"}}, "items": {"$ref": "#/$defs/a"}}
nullable-without-type:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"nullable": true}
nullable-as-text:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"nullable": "yes", "type": "string"}
nullable-contradicted:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"nullable": false, "type": "null"}
nullable-with-enum:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"nullable": true, "type": "string", "enum": ["a"]}
  answers: [{response: null}, {response: "a", stale: true}]
nullable-property:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"properties": {"a": {"nullable": true, "type": "string"}}}
  answers: [{response: {"a": 1}}, {response: {"a": null}, stale: true}]
nullable-as-data:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"const": {"type": "a", "nullable": true}}
  answers: [{response: {"type": "a", "nullable": true}}]
empty-enum:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"enum": []}
repeated-enum:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"enum": [{"a": 1, "b": 2}, {"b": 2, "a": 1}]}
enum-of-lookalikes:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"enum": [1, true, "1"]}
multiple-of:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"multipleOf": 0.01}
  answers: [{response: 19.99}, {response: 1.0e+21, stale: true}, {response: 0.5, stale: true}]
content-is-unchecked:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"contentMediaType": "application/json", "contentEncoding": "base64"}
  answers: [{response: "{"}]
keys-beside-ref:
  workflow: |
    steps:
      - id: ask
        input:
          prompt: Which?
          responseSchema: {"definitions": {"a": {"type": "string"}}, "$ref": "#/definitions/a", "minLength": 2}
  answers: [{response: 1}, {response: "a", stale: true}, {response: "ab", stale: true}]
