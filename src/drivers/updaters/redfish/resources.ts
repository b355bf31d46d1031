// Redfish's resources, read loosely: a field that is missing, null or of another type is empty, and spoils no other.
import { z } from 'zod';
import type { InstalledPart } from '../../../core/redfish/parts.js';
import type { BmcTask, Message } from '../../../core/redfish/task.js';

const TEXT_LENGTH_MAX = 1000;

const text = z
  .string()
  .transform((value) => value.trim().slice(0, TEXT_LENGTH_MAX))
  .catch('');
const anyObject = z.record(z.string(), z.unknown()).catch({});
const object = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.infer<z.ZodObject<Shape>>> =>
  z.preprocess((value) => anyObject.parse(value), z.object(shape));
/** Some BMCs give a single item in place of a list of one. */
const list = <T>(item: z.ZodType<T>): z.ZodType<T[]> => z.preprocess((value) => [value ?? []].flat(), z.array(item));
const link = object({ '@odata.id': text }).transform((found) => found['@odata.id']);
const member = link.transform((path) => path.replace(/\/$/, ''));
const links = list(member).transform((all) => all.filter(Boolean));
const flag = z.boolean().optional().catch(undefined);
const number = z.number().optional().catch(undefined);

export const serviceRoot = object({
  Vendor: text,
  Oem: anyObject,
  Systems: link,
  Managers: link,
  Chassis: link,
  UpdateService: link,
  Tasks: link,
  JobService: link,
});

/** `entries` is how many the page has, and is undefined if nothing shows that it is a list at all. */
export const collection = object({
  Members: z.unknown().optional(),
  'Members@odata.count': number,
  'Members@odata.nextLink': text,
}).transform(({ Members, 'Members@odata.count': count, 'Members@odata.nextLink': next }) => ({
  links: links.parse(Members),
  entries: Members === undefined && count === undefined ? undefined : [Members ?? []].flat().length,
  count,
  next,
}));

/** What a manager or a BIOS says of its images. */
export const images = object({ Links: object({ ActiveSoftwareImage: member, SoftwareImages: links }) }).transform(
  ({ Links }) => ({ active: Links.ActiveSoftwareImage, all: Links.SoftwareImages }),
);

export const system = object({
  Model: text,
  PowerState: text,
  Bios: member,
  Actions: anyObject,
  Links: object({ ManagedBy: links, Chassis: links }),
});

export const manager = object({ Actions: anyObject, LastResetTime: text });

export const updateService = object({
  ServiceEnabled: z.boolean().catch(true),
  FirmwareInventory: link,
  MultipartHttpPushUri: text,
  HttpPushUri: text,
  HttpPushUriOptions: object({ ForceUpdate: flag }),
  MaxImageSizeBytes: number,
  Actions: anyObject,
});

export const taskService = object({ Tasks: link, Jobs: link });

export const action = object({
  target: text,
  '@Redfish.ActionInfo': text,
  'ResetType@Redfish.AllowableValues': list(text),
  'TransferProtocol@Redfish.AllowableValues': list(text),
});

export const actionInfo = object({ Parameters: list(object({ Name: text, AllowableValues: list(text) })) });

const IDLE_STATES = ['Disabled', 'StandbyOffline', 'UnavailableOffline', 'Updating'];

export const installedPart: z.ZodType<InstalledPart> = object({
  Id: text,
  Name: text,
  Version: text,
  Status: object({ State: text }),
  RelatedItem: links,
  Active: flag,
  Oem: anyObject,
}).transform(({ Id, Name, Version, Status: { State }, RelatedItem, Active, Oem }): InstalledPart => {
  const isSpare =
    Active === false ||
    State === 'StandbySpare' ||
    textAt(Oem, ['Dell', 'DellSoftwareInventory', 'Status']) === 'AvailableForInstallation';
  return {
    id: Id,
    name: Name,
    version: Version,
    absent: State === 'Absent',
    related: RelatedItem,
    role: isSpare ? 'spare' : Active ? 'running' : IDLE_STATES.includes(State) ? 'idle' : undefined,
  };
});

const messages: z.ZodType<Message[]> = list(
  object({ MessageId: text, Message: text, Severity: text, MessageSeverity: text, MessageArgs: list(text) }).transform(
    ({ MessageId, Message, Severity, MessageSeverity, MessageArgs }) => ({
      key: MessageId.split('.').at(-1) ?? '',
      text: Message,
      critical: [Severity, MessageSeverity].includes('Critical'),
      args: MessageArgs,
    }),
  ),
);

/** Its state is empty if the resource is no task and no job. */
export const task: z.ZodType<BmcTask> = object({
  '@odata.id': text,
  Name: text,
  Description: text,
  Payload: object({ TargetUri: text }),
  TaskState: text,
  JobState: text,
  TaskStatus: text,
  JobStatus: text,
  PercentComplete: number,
  StartTime: text,
  Messages: messages,
  Oem: anyObject,
}).transform((found) => ({
  path: found['@odata.id'],
  about: `${found.Name} ${found.Description} ${found.Payload.TargetUri}`,
  state: textAt(found.Oem, ['Dell', 'JobState']) === 'Scheduled' ? 'Scheduled' : found.TaskState || found.JobState,
  critical: [found.TaskStatus, found.JobStatus].includes('Critical'),
  percent: found.PercentComplete,
  startTime: found.StartTime,
  messages: found.Messages,
}));

/** The keys and the words of an error's body. */
export const complaint: z.ZodType<{ keys: string[]; text: string }> = object({
  error: object({ code: text, message: text, '@Message.ExtendedInfo': messages }),
}).transform(({ error: { code, message, '@Message.ExtendedInfo': details } }) => ({
  keys: [code.split('.').at(-1) ?? '', ...details.map(({ key }) => key)],
  text: details.find((detail) => detail.text)?.text ?? message,
}));

export function textAt(body: unknown, path: readonly string[]): string {
  return text.parse(path.reduce((inner, key) => anyObject.parse(inner)[key], body));
}

/** An action by its exact name, as its look-alikes wipe the BMC. Vendors nest theirs under `Oem` in several ways. */
export function findAction(resource: unknown, name: string, depth = 4): z.infer<typeof action> | undefined {
  const fields = anyObject.parse(resource);
  const found = action.parse(fields[name]);
  if (found.target) return found;
  if (depth === 0) return undefined;
  return Object.values(fields)
    .map((inner) => findAction(inner, name, depth - 1))
    .find(Boolean);
}
