// The address of each workspace, finding and diff in a page, and the links between them.
import { groupBy, remember } from '../../core/collections.js';
import type { FindingResult, Result } from '../../plan/result.js';
import type { FindingEntry, FindingGroup, Section } from '../document.js';
import { pathIn, placeOf } from '../names.js';
import { markup, type Markup } from './markup.js';

/** It has no character that a URL, a mail program or a chat would rewrite, and no two names give the same one. */
export function fragmentOf(kind: 'workspace' | 'finding' | 'rule' | 'diff', name: string): string {
  const escape = (character: string): string => `~${(character.codePointAt(0) ?? 0).toString(16)}-`;
  return `${kind}:${name.replace(/[^\w./:-]|\.$/gu, escape)}`;
}

/** The page with only the rows that have this tag. */
export function showing(tag: string): string {
  return `filter?show=${tag}`;
}

export function searching(words: string): string {
  return `filter?${new URLSearchParams({ q: words }).toString()}`;
}

export interface FindingPlace {
  readonly id: string;
  readonly text: string;
  readonly findings: readonly FindingResult[];
}

export function findingGroupsIn(sections: readonly Section[]): FindingGroup[] {
  return sections.flatMap(({ blocks }) => blocks).flatMap((block) => (block.kind === 'findings' ? block.groups : []));
}

export function findingKeyOf(finding: FindingResult): string {
  return [finding.rule, placeOf(finding), finding.outcome, finding.message].join('\0');
}

/** Knows what one page lists, so that no link leads nowhere. */
export class Links {
  private readonly uses = new Map<string, number>();
  private readonly groups = new Map<FindingGroup, string>();
  private readonly places = new Map<FindingEntry, FindingPlace[]>();
  private readonly findings = new Map<string, string>();
  private readonly owners: ReadonlyMap<string, readonly string[]>;
  private readonly diffs: ReadonlySet<string>;

  constructor(workspaces: Result['workspaces'], sections: readonly Section[]) {
    this.owners = new Map(workspaces.map((each) => [pathIn(each, each.path), each.owners ?? []]));
    const blocks = sections.flatMap((section) => section.blocks);
    const changes = blocks.flatMap((block) => (block.kind === 'diffs' ? block.changes : []));
    this.diffs = new Set(changes.map((change) => pathIn(change, change.file)));
    for (const group of findingGroupsIn(sections)) {
      this.groups.set(group, this.claim(fragmentOf('rule', group.rule)));
      for (const entry of group.entries.flatMap((each) => each.parts ?? each)) {
        const at = groupBy(entry.findings ?? [], placeOf);
        const places = entry.places.map((text): FindingPlace => {
          const [id, findings] = [this.claim(fragmentOf('finding', `${group.rule}:${text}`)), at.get(text) ?? []];
          for (const finding of findings) remember(this.findings, findingKeyOf(finding), () => id);
          return { id, text, findings };
        });
        this.places.set(entry, places);
      }
    }
  }

  /** An address that is asked for again gets a number. */
  claim(address: string): string {
    const use = (this.uses.get(address) ?? 0) + 1;
    this.uses.set(address, use);
    return use === 1 ? address : `${address}~~${use}`;
  }

  idOf(group: FindingGroup): string | undefined {
    return this.groups.get(group);
  }

  placesOf(entry: FindingEntry): readonly FindingPlace[] {
    return this.places.get(entry) ?? [];
  }

  /** What the filter knows of these workspaces. */
  wordsOf(workspaces: readonly string[]): string {
    return [...new Set(workspaces.flatMap((name) => [name, ...(this.owners.get(name) ?? [])]))].join(' ');
  }

  toFinding(finding: FindingResult): Markup {
    return link(this.findings.get(findingKeyOf(finding)), finding.title);
  }

  /** To the file's diff, or else to the finding there. */
  toPlace(finding: FindingResult): Markup {
    const file = pathIn(finding, finding.file);
    if (this.diffs.has(file)) return this.toDiff(file, placeOf(finding));
    return markup`<code>${link(this.findings.get(findingKeyOf(finding)), placeOf(finding))}</code>`;
  }

  toWorkspace(name: string): Markup {
    return link(this.owners.has(name) ? fragmentOf('workspace', name) : undefined, name);
  }

  toDiff(file: string, text = file): Markup {
    return markup`<code>${link(this.diffs.has(file) ? fragmentOf('diff', file) : undefined, text)}</code>`;
  }
}

export function link(address: string | undefined, text: string): Markup {
  return address === undefined ? markup`${text}` : markup`<a href="#${address}">${text}</a>`;
}
