// A generated message silently drops what it has no place for, and a field that is dropped can widen the work.
export interface MessageType {
  create(fields?: unknown): unknown;
}

/** Throws rather than leave out anything that was given. */
export function messageFrom(type: MessageType, fields: unknown): unknown {
  const message = type.create(fields);
  const lost = lostFields(fields, message, []);
  if (lost.length > 0) throw new TypeError(`nothing was sent: ${lost.join('; ')}`);
  return message;
}

function lostFields(given: unknown, kept: unknown, path: string[]): string[] {
  if (given === undefined || given === null || given === kept) return [];
  const name = path.join('.') || 'the request';
  if (kept === undefined || kept === null) return [`${name} is an unknown field`];
  if (typeof kept !== 'object') return [];
  // A list has come through `map`. Of anything else only the keys are read, and a string or a Map has none that count.
  if (!Array.isArray(kept) && Object.prototype.toString.call(given) !== '[object Object]')
    return [`${name} must be an object`];
  return Object.entries(given).flatMap(([key, value]) =>
    lostFields(value, Object.hasOwn(kept, key) ? Reflect.get(kept, key) : undefined, [...path, key]),
  );
}
