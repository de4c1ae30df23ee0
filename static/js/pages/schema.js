// JSON Schema as tables and examples.
import { h, prose, table } from "../dom.js";

const MAX_DEPTH = 3;
const LIMITS = {
  minimum: "≥ #",
  exclusiveMinimum: "> #",
  maximum: "≤ #",
  exclusiveMaximum: "< #",
  maxLength: "at most # characters",
  maxItems: "at most # items",
};

export class Schemas {
  constructor(definitions) {
    this.definitions = definitions;
  }

  /** Follows a reference, and looks through "this or null". */
  resolve(schema) {
    const { $ref, anyOf, ...own } = schema;
    if ($ref) return { ...this.definitions[$ref.split("/").at(-1)], ...own };
    const choices = anyOf?.filter((choice) => choice.type !== "null");
    if (choices?.length !== 1) return schema;
    return { ...this.resolve(choices[0]), ...own, nullable: true };
  }

  typeName(unresolved) {
    const schema = this.resolve(unresolved);
    const names = (list) => list.map((each) => this.typeName(each));
    let name = schema.type ?? "anything";
    if (schema.anyOf) name = names(schema.anyOf).join(" or ");
    else if (schema.enum || "const" in schema)
      name = (schema.enum ?? [schema.const]).map((each) => JSON.stringify(each)).join(" | ");
    else if (schema.prefixItems) name = `[${names(schema.prefixItems).join(", ")}]`;
    else if (schema.items) name = `list of ${this.typeName(schema.items)}`;
    else if (schema.additionalProperties?.constructor === Object)
      name = `map of ${this.typeName(schema.additionalProperties)}`;
    return schema.nullable ? `${name} or null` : name;
  }

  table(schema, isRequest) {
    return table(["Field", "Type", "Meaning"], this.rows(schema, isRequest, []), "No fields.");
  }

  rows(unresolved, isRequest, path) {
    const schema = this.resolve(unresolved);
    const inner = schema.items ?? schema.additionalProperties;
    if (inner?.constructor === Object) return this.rows(inner, isRequest, path);
    if (path.length === MAX_DEPTH) return [];
    return Object.entries(schema.properties ?? {}).flatMap(([name, property]) => {
      const field = this.resolve(property);
      const notes = isRequest ? rules(field, schema.required?.includes(name)) : "";
      const row = [
        h(
          "code",
          h(
            "span.muted",
            path.map((parent) => `${parent}.`),
          ),
          name,
        ),
        h("span.muted", this.typeName(property)),
        [prose(field.description), " ", h("span.muted", notes)],
      ];
      return [row, ...this.rows(property, isRequest, [...path, name])];
    });
  }

  /** A value with only what is required. */
  example(unresolved) {
    const schema = this.resolve(unresolved);
    if (schema.enum) return schema.enum[0];
    if (schema.prefixItems) return schema.prefixItems.map((each) => this.example(each));
    if (schema.type === "object") {
      return Object.fromEntries((schema.required ?? []).map((name) => [name, this.example(schema.properties[name])]));
    }
    const number = Math.max(schema.minimum ?? 0, 1);
    return { string: "", boolean: false, array: [], integer: number, number }[schema.type] ?? null;
  }
}

function rules(field, required) {
  const limits = Object.keys(LIMITS).filter((key) => key in field && Math.abs(field[key]) < Number.MAX_SAFE_INTEGER);
  const usual = field.default == null ? "Optional" : `By default ${JSON.stringify(field.default)}`;
  return `${[required ? "Required" : usual, ...limits.map((key) => LIMITS[key].replace("#", field[key]))].join(", ")}.`;
}
