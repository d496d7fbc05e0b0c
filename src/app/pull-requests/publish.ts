// The writes for one wave: its branch, and its request. Each is made only where it changes something.
import { Refusal } from '../../core/errors.js';
import { listOf } from '../../core/prose.js';
import { ForgeFailure } from '../../forge/api.js';
import type { PullRequest, Text } from '../../forge/forge.js';
import type { PullRequestResult } from '../../plan/result.js';
import { hasNote, isOwnBody, keepsProof, withHold, withNotes } from '../../report/pull-request-body.js';
import { explainGit, type ForgeRepository } from './repository.js';
import { WITHDRAWN, withoutTags, type BranchRequest } from './waves.js';

export type PublishOutcome = Partial<PullRequestResult>;

export interface Proposal extends Text {
  readonly tree: string;
  readonly reviewers: readonly string[];
}

/** Forges trim a body, and a browser sends CRLF. */
export function isSame(a: string, b: string): boolean {
  return a.replaceAll('\r\n', '\n').trim() === b.replaceAll('\r\n', '\n').trim();
}

const TARGET = /OpenTofu \d[\w.-]*/;

export class Publisher {
  constructor(
    private readonly repository: ForgeRepository,
    private readonly dryRun: boolean,
  ) {}

  /** The branch must be ours, or absent. One that an earlier run pushed before it was stopped only gets its request. */
  async propose({ branch, remote, request }: BranchRequest, proposal: Proposal): Promise<PublishOutcome> {
    const { clone, forge } = this.repository;
    const isCurrent = remote?.parent === clone.base && remote.tree === proposal.tree;
    const push = async (): Promise<void> => {
      if (isCurrent || this.dryRun) return;
      await clone.push(branch, proposal.tree, proposal.title, remote?.commit).catch((error: unknown) => {
        throw error instanceof Refusal ? new Refusal(explainGit(this.repository.origin, error)) : error;
      });
    };
    const files = `${clone.base} ${proposal.tree}`;
    const text = { title: proposal.title, body: withNotes(proposal.body, 'files', [files]) };
    if (request?.state === 'open') {
      await push();
      // People add to a title, such as a ticket or "Draft:".
      const title = withoutTags(request.title).replace(TARGET, () => TARGET.exec(text.title)?.[0] ?? '');
      // A run may have ended between its push and its edit, so a current branch does not mean a current body.
      const keeps = hasNote(request.body, 'files', files) && keepsProof(request.body, text.body);
      const { asked, ...missed } = await this.askForReview(request, proposal.reviewers);
      const body = withNotes(keeps ? withHold(request.body) : text.body, 'asked', asked);
      const edited = await this.edit(request, { title, body });
      return { state: 'open', ...((edited || !isCurrent) && { action: 'update' }), ...missed };
    }
    // The fetched base may be from just before that merge.
    if (request?.state === 'merged' && (await clone.hasMoved(forge.defaultBranch)))
      return { state: 'waiting', reason: `${forge.defaultBranch} changed during this run. Run the command again.` };
    if (this.dryRun) return { state: 'ready', action: 'open', number: undefined, url: undefined };
    await push();
    const made = await this.create(branch, text);
    const { asked, ...missed } = await this.askForReview(made, proposal.reviewers);
    // The request is open either way. Without the notes, the next run only asks again.
    await this.edit(made, { title: made.title, body: withNotes(made.body, 'asked', asked) }).catch((error: unknown) => {
      if (!(error instanceof ForgeFailure)) throw error;
    });
    return { state: 'open', action: 'open', number: made.number, url: made.url, ...missed };
  }

  /** Warns in an open request whose wave cannot go now. Closing it would lose its reviews to a passing fault. */
  async hold({ request }: BranchRequest, reason: string | undefined): Promise<PublishOutcome> {
    if (request?.state !== 'open') return {};
    const edited = await this.edit(request, { ...request, body: withHold(request.body, reason) });
    return edited ? { action: reason === undefined ? 'update' : 'hold' } : {};
  }

  /** Closes a request that is no longer needed, unless someone has made it theirs. */
  async withdraw({ request, remote }: BranchRequest, reason: string): Promise<PublishOutcome> {
    if (request?.state !== 'open') return {};
    const { number, url, title, body } = request;
    if (!remote?.isOwn || !isOwnBody(body))
      return { state: 'open', number, url, reason: `${reason} Close it yourself.` };
    const text = { title: `${withoutTags(title)} ${WITHDRAWN}`, body: withHold(body, reason) };
    if (!this.dryRun) await this.repository.forge.closeRequest(number, text);
    return { state: 'done', action: 'close', number, url, reason };
  }

  /** A request that a person opened from our branch keeps their words. */
  private async edit(request: PullRequest, { title, body }: Text): Promise<boolean> {
    if (!isOwnBody(request.body) || (title === request.title && isSame(body, request.body))) return false;
    if (!this.dryRun) await this.repository.forge.updateRequest(request.number, { title, body });
    return true;
  }

  /** The forge may have made it although its reply was lost, or another run may have been faster. */
  private async create(branch: string, { title, body }: Text): Promise<PullRequest> {
    const { forge } = this.repository;
    try {
      return await forge.createRequest(branch, { title, body });
    } catch (error) {
      if (!(error instanceof ForgeFailure)) throw error;
      const open = (await forge.requestsFrom(branch).catch(() => [])).find(({ state }) => state === 'open');
      if (open) return open;
      throw new ForgeFailure(`Its branch is pushed, but has no request yet. ${error.message}`, error.status);
    }
  }

  /** Asks each owner once. `asked` are those whom the body is to note: a forge that fails is tried again by the next run. */
  private async askForReview(
    { number, body }: PullRequest,
    owners: readonly string[],
  ): Promise<{ asked: readonly string[]; reason?: string }> {
    const { forge } = this.repository;
    const asked = owners.filter((owner) => hasNote(body, 'asked', owner));
    const due = owners.filter((owner) => !asked.includes(owner));
    if (!forge.requestReviewers || !isOwnBody(body) || due.length === 0) return { asked };
    try {
      const missed = this.dryRun ? [] : await forge.requestReviewers(number, due);
      const reason = `Ask ${listOf(missed)} for a review yourself; the forge would not.`;
      return { asked: owners, ...(missed.length > 0 && { reason }) };
    } catch (error) {
      if (!(error instanceof ForgeFailure)) throw error;
      return { asked, reason: `The next run asks ${listOf(due)} for a review. ${error.message}` };
    }
  }
}
