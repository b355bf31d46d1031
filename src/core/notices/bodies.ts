import { foldHostList } from '../site/hostlist.js';
import { clip, printable, shortenIds, someOf } from '../text.js';
import type { Notice } from './notice.js';

const UNTIL: Partial<Record<Notice['type'], string>> = { booked: 'Booked from', ready: 'The take ends at' };

export function jsonBody({ key, nodes, at, until, ...rest }: Notice): object {
  return {
    ...rest,
    noticeId: key,
    nodes: nodes.map(({ id }) => id),
    hosts: nodes.flatMap(({ hostname }) => hostname ?? []),
    timestamp: new Date(at).toISOString(),
    until: until === undefined ? undefined : new Date(until).toISOString(),
  };
}

export function slackBody({ type, summary, reason, nodes, users = [], until, command }: Notice): object {
  const lines = [
    `mnme ${type.toUpperCase()}: ${summary}`,
    reason,
    nodes.length > 0 && `Nodes: ${someOf(foldHostList(nodes.map(({ id, hostname }) => hostname ?? id)), 20)}`,
    users.length > 0 && `Users: ${someOf(users, 20, '; ')}`,
    until !== undefined && `${UNTIL[type] ?? 'The grace ends at'} ${new Date(until).toISOString()}`,
    `Next: ${command}`,
  ];
  const text = lines.flatMap((line) => (line ? inert(clip(shortenIds(line), 1500)) : [])).join('\n');
  return { text, mrkdwn: false, parse: 'none', unfurl_links: false, unfurl_media: false };
}

/** Slack pings on <!channel>. Services that copy its format also ping on a bare @channel, which a zero-width space stops. */
function inert(text: string): string {
  return printable(text)
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replaceAll('@', '@\u200b');
}
