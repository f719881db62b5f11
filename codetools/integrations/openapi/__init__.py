"""An HTTP API as tools, from its Swagger 2.0 or OpenAPI 3 document.

`document` reads the files. `operations`, `parameters`, `bodies` and `schemas` say what each call takes and gives.
`encoding` turns arguments into a request, `sender` sends it, and `api` puts them together.
"""
