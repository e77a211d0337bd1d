"""The OpenAPI document."""

from importlib import metadata
from typing import Any, get_args

import msgspec

from howdah.server import schemas
from howdah.server.routes import ROUTES, RouteSpec

type Schema = dict[str, Any]


def build_document() -> Schema:
    components: Schema = {}
    paths: Schema = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _describe_route(route, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Howdah", "version": metadata.version("howdah")},
        "paths": paths,
        "components": {"schemas": dict(sorted(components.items()))},
    }


def list_parameters(query_type: type[schemas.Query]) -> list[Schema]:
    schema = query_type.model_json_schema()
    return [
        {
            "name": name,
            "in": "query",
            "required": name in schema.get("required", ()),
            "description": field.get("description", ""),
            "schema": field["anyOf"][0] if "anyOf" in field else field,
        }
        for name, field in schema["properties"].items()
    ]


def _describe_route(route: RouteSpec, components: Schema) -> Schema:
    def describe_content(annotation: Any) -> Schema:
        members = get_args(annotation) or [annotation]  # msgspec takes no union of untagged structs
        references, definitions = msgspec.json.schema_components(
            members, ref_template="#/components/schemas/{name}"
        )
        components.update(definitions)
        schema = references[0] if len(members) == 1 else {"anyOf": references}
        return {"content": {"application/json": {"schema": schema}}}

    operation = {
        "summary": route.summary,
        "operationId": route.operation_id,
        "responses": {
            "200": {"description": "Successful Response", **describe_content(route.reply_type)},
            "4XX": {"description": "Refused", **describe_content(schemas.Problem)},
        },
    }
    if route.method == "GET":
        return operation | {"parameters": list_parameters(route.query_type)}
    content = {
        "application/json": {"schema": _inline_definitions(route.query_type.model_json_schema())}
    }
    return operation | {"requestBody": {"required": True, "content": content}}


def _inline_definitions(schema: Schema) -> Any:
    """Only replies have named schemas, since generated clients depend on the set of names."""
    definitions = schema.pop("$defs", {})

    def resolve_node(node: Any) -> Any:
        match node:
            case {"$ref": reference}:
                return resolve_node(definitions[reference.rpartition("/")[2]])
            case dict():
                return {key: resolve_node(value) for key, value in node.items()}
            case list():
                return list(map(resolve_node, node))
        return node

    return resolve_node(schema)
