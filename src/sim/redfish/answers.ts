import type { Resource } from './tree.js';

export interface Answer {
  status: number;
  body?: unknown;
  headers?: Record<string, string>;
}

export function message(id: string, text: string, Severity = 'OK'): Resource {
  return { MessageId: id.replace('.', '.1.0.'), Message: text, Severity };
}

/** `id` is a registry and a key, such as `Base.ResourceInUse`. */
export function refusal(status: number, id: string, text: string): Answer {
  const details = message(id, text, 'Critical');
  return { status, body: { error: { code: details.MessageId, message: text, '@Message.ExtendedInfo': [details] } } };
}
