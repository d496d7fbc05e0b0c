// Images that contain Terraform, wherever a job of any system names one.
import type { Splice } from '../../../../core/edit.js';
import { finding, type Rule } from '../../../../core/finding.js';
import { atLeast } from '../../../../core/version.js';
import { containerAt, DOCKER } from '../../../../estate/automation/commands.js';
import type { Job } from '../../../../estate/automation/model.js';
import { fallbackIn, referenceIn } from '../../../../estate/automation/variables.js';
import { overwrite } from '../../../../formats/data-edit.js';
import { groupsIn, type Passage } from '../../../../formats/passage.js';
import { jobFindingAt, fixIn, manualInstall, type PipelineContext, type PipelineFinding } from '../../system.js';
import { pinVersion, renovateHintAt, type VersionChange } from '../../versions.js';

export const terraformImage: Rule = {
  id: 'terraform-image',
  severity: 'warning',
  title: "A job or a Dockerfile uses HashiCorp's Terraform image",
  reason:
    "OpenTofu's image has another name and keeps the binary in /usr/local/bin. From 1.10 it cannot be used as a base image.",
  example: 'image: hashicorp/terraform:1.5.7',
  remedy:
    'The fix uses ghcr.io/opentofu/opentofu at the target. A Dockerfile copies the binary from its -minimal variant.',
};

export const imageSupport: Rule = {
  id: 'image-support',
  severity: 'warning',
  title: "Running OpenTofu's image directly is no longer supported",
  reason:
    'The image is still published and works as a job image, but from 1.10 its documentation asks you to build your own.',
  example: 'image: ghcr.io/opentofu/opentofu:1.11.5',
  remedy: 'Build an image that copies /usr/local/bin/tofu from the -minimal variant, or accept the risk.',
};

export const OPENTOFU_IMAGE = 'ghcr.io/opentofu/opentofu';

const UNSUPPORTED_SINCE = '1.10.0';
const OFFICIAL =
  /^(?<name>(?:(?:(?:index\.|registry\.hub\.|registry-1\.)?docker\.(?:io|com)|public\.ecr\.aws|mirror\.gcr\.io)\/)?hashicorp\/terraform)(?::(?<tag>[^@\s]+))?(?<digest>@\S+)?\s*$/d;
const MIRRORED = /hashicorp\/terraform(?![\w-])/;
const BUNDLES_TERRAFORM =
  /(^|\/)(alpine\/terragrunt|devopsinfra\/docker-terragrunt(?!:(\w+-)*ot-)|zenika\/terraform-\w+-cli|gitlab-org\/terraform-images|hashicorp\/tfc-agent|jmccann\/drone-terraform)/;

export function findJobImages(context: PipelineContext): PipelineFinding[] {
  const findings = context.automation.jobs.flatMap((job) => [
    ...job.images.flatMap((image) => switchImage(context, job, image)),
    // The image's entry point is the engine, so starting it may plan, unless its arguments show that it only checks.
    ...imagesStartedBy(job).flatMap(({ image, plans }) =>
      switchImage(context, job, image).map((found) => ({ ...found, plans })),
    ),
  ]);
  if (!atLeast(context.settings.target, UNSUPPORTED_SINCE)) return findings;
  const message = 'OpenTofu still publishes this image, but no longer supports using it directly.';
  return findings.map((found) => ({
    ...found,
    warnings: [finding(imageSupport, { file: found.file, offset: found.offset, message })],
  }));
}

function imagesStartedBy({ commands }: Job): { image: Passage; plans: boolean }[] {
  return commands
    .filter(({ program, words }) => DOCKER.test(program) && words[1]?.text !== 'compose')
    .flatMap(({ words }) => {
      const [image, ...given] = words.slice(words[1]?.text === 'pull' ? -1 : containerAt(words));
      const plans = !given.some(({ text }) => /^(fmt|validate|-backend=false)$/.test(text));
      return image && (words[1]?.text === 'pull' || containerAt(words) >= 0) ? { image, plans } : [];
    });
}

const MAX_IMAGE_VARIABLES = 4;

/**
 * The findings for an image, if it contains Terraform. `variant` is appended to the new tag. `owner` is the job in
 * whose file the name is written, which differs from `job` when a caller passes it in a variable.
 */
export function switchImage(
  context: PipelineContext,
  job: Job,
  image: Passage,
  variant = '',
  owner = job,
  following: readonly string[] = [],
): PipelineFinding[] {
  const { automation, settings } = context;
  const { path: file, text } = owner.file;
  const key = referenceIn(image.text);
  if (key !== undefined && following.length < MAX_IMAGE_VARIABLES) {
    const follow = (value: Passage | undefined, from: Job): PipelineFinding[] =>
      value ? switchImage(context, job, value, variant, from, [...following, `${file} ${key}`]) : [];
    const defined = automation.definitionsOf(owner, key).flatMap((each) => follow(each.variable.value, each.job));
    return [...defined, ...follow(fallbackIn(image), owner)];
  }
  const replacement = `${OPENTOFU_IMAGE}:${settings.target}${variant}`;
  const { name, tag, digest } = groupsIn(image, OFFICIAL) ?? {};
  if (!name) {
    const values = image.text.includes('$') ? automation.valuesOf(owner, image.text) : [image.text];
    const byHand = (message: string): PipelineFinding[] => [manualInstall(job, image.start, message, { file })];
    // A variable that is defined by itself has had all its other values followed.
    const isPastLimit = key !== undefined && !following.includes(`${file} ${key}`);
    if (isPastLimit && values.some((value) => OFFICIAL.test(value)))
      return byHand(
        `This names HashiCorp's image through more than ${MAX_IMAGE_VARIABLES} variables. Name ${replacement} in its place.`,
      );
    if (values.some((value) => MIRRORED.test(value)))
      return byHand(`This is a copy of HashiCorp's image. Copy ${replacement} to the same registry, and name it here.`);
    return values.some((value) => BUNDLES_TERRAFORM.test(value))
      ? byHand(`This image contains Terraform. Use one that has OpenTofu ${settings.target}.`)
      : [];
  }
  const switched = (splices: readonly Splice[], { edits, changesWith }: Partial<VersionChange>): PipelineFinding[] => {
    const details = { file, installs: true, fix: fixIn(file, `Use ${OPENTOFU_IMAGE}`, splices, edits), changesWith };
    return [jobFindingAt(job, terraformImage, image.start, "This is HashiCorp's Terraform image.", details)];
  };
  if (!tag?.text.includes('$'))
    return switched([overwrite(image, replacement)], { edits: renovateHintAt(file, text, image.start) });
  const suffix = variant || digest ? [{ start: tag.end, end: (digest ?? tag).end, text: variant }] : [];
  return switched([{ ...name, text: OPENTOFU_IMAGE }, ...suffix], pinVersion(context, owner, tag));
}
