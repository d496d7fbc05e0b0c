import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { fixturePath, readFiles } from '../support/files.js';
import { Sandbox } from '../support/sandbox.js';
import { assertLeftAlone, planRewrite, rewritten } from './support.js';

const RULE = 'provider-for-each';
const block = (alias, more = '') => `provider "aws" {\n  alias  = "${alias}"\n  region = "${alias}-1"\n${more}}\n`;
const PAIR = `${block('eu')}\n${block('us')}`;
const bucket = (alias) => `resource "aws_s3_bucket" "${alias}" {\n  provider = aws.${alias}\n}\n`;
const MERGED = `provider "aws" {
  alias    = "by_region"
  for_each = local.aws_regions
  region   = each.value.region
}

locals {
  aws_regions = {
    eu = {
      region = "eu-1"
    }
    us = {
      region = "us-1"
    }
  }
}
`;

describe(RULE, () => {
  it('merges the blocks of one shape, and every reference follows', async () => {
    const after = await rewritten(`modernize/${RULE}/before`, RULE);
    assert.deepEqual(after, readFiles(fixturePath('modernize', RULE, 'after')));
  });

  it('says why the default and the other shape stay, and that the rest is one-way', async () => {
    const { findings } = (await planRewrite(await Sandbox.create(`modernize/${RULE}/before`), RULE)).result;
    assert.deepEqual(
      findings.map(({ fix }) => fix),
      [null, 'review', null],
    );
    assert.match(findings[0].message, /default tls configuration.*needs an alias/);
    assert.match(findings[1].oneWay, /silently drops/);
    assert.match(findings[2].message, /tls\.direct has arguments/);
  });

  for (const [form, convert] of Object.entries({
    'plain files': (text) => text,
    CRLF: (text) => text.replaceAll('\n', '\r\n'),
    tabs: (text) => text.replace(/^( {2})+/gm, (indent) => '\t'.repeat(indent.length / 2)),
    'no final newline': (text) => text.trimEnd(),
    'a BOM and a Latin-1 comment': (text) => `\xef\xbb\xbf# caf\xe9\n\n${text}`,
  })) {
    it(`keeps the form of ${form}`, async () => {
      const after = await rewritten({ 'main.tf': Buffer.from(convert(PAIR), 'latin1') }, RULE);
      assert.equal(after['main.tf'], convert(MERGED));
    });
  }

  it('merges across files, with groups interleaved and names that are taken', async () => {
    const tagged = (alias) =>
      block(alias, `  default_tags {\n    tags = { "a:region" = "${alias}", Env = var.env }\n  }\n`);
    const after = await rewritten(
      {
        'a.tf': `locals {\n  aws_regions = []\n}\n${block('eu')}${tagged('sa')}${block('us')}${tagged('for')}`,
        'b.tf': `${block('ap')}\n${bucket('for')}\ncheck "up" {\n  data "aws_region" "it" {\n    provider = aws.ap\n  }\n}\n`,
      },
      RULE,
    );
    assert.match(
      after['a.tf'],
      /local\.aws_regions_2\n[^]*"a:region" = each\.value\.a_region, Env = var\.env[^]*"for" = \{/,
    );
    assert.match(after['b.tf'], /^resource[^]*aws\.by_region_2\["for"\][^]*aws\.by_region\["ap"\]/);
  });

  it('merges the native blocks beside one in JSON', async () => {
    const json = JSON.stringify({ provider: { aws: { alias: 'ap', region: 'ap-1' } } });
    assert.deepEqual(await rewritten({ 'main.tf': PAIR, 'a.tf.json': json }, RULE), {
      'main.tf': MERGED,
      'a.tf.json': json,
    });
  });

  async function sharing() {
    const sandbox = await Sandbox.create({
      'a/providers.tf': PAIR,
      'a/main.tf': `terraform {\n  backend "local" {}\n}\n${bucket('eu')}`,
      'b/main.tf': bucket('us'),
    });
    symlinkSync('../a/providers.tf', sandbox.path('b/providers.tf'));
    return sandbox;
  }

  it('rewrites a symlinked file for all its workspaces, or for none', async () => {
    await assertLeftAlone(await sharing(), RULE, /shared with b/, { include: ['a'] });
    const after = await rewritten(await sharing(), RULE);
    assert.equal(after['a/providers.tf'], MERGED);
    assert.match(after['b/main.tf'], /by_region\["us"\]/);
  });

  const generating = `generate "more" {\n  path = "more.tf"\n  if_exists = "overwrite"\n  contents = <<EOF\n${bucket('eu')}EOF\n}\n`;
  for (const [what, files, reason, choices] of [
    ['an older target', {}, /needs OpenTofu 1\.9\.0/, { target: '1.8.5' }],
    ['a workspace on Terraform', { 'v.tf': 'terraform {\n  required_version = "~> 1.5.0"\n}\n' }, /still on Terraform/],
    [
      'different expressions',
      { 'main.tf': block('eu', '  profile = var.a\n') + block('us', '  profile = var.b\n') },
      /literal values alone can/,
    ],
    [
      'empty blocks, which a caller may fill',
      { 'main.tf': 'provider "aws" { alias = "from" }\nprovider "aws" { alias = "to" }\n' },
      /a caller passes in/,
    ],
    ['an override', { 'override.tf': block('eu') }, /overrides one/],
    [
      'a provider function',
      { 'o.tf': 'output "a" {\n  value = provider::aws::eu::arn_parse("a")\n}\n' },
      /takes no key/,
    ],
    ['a test', { 'a.tftest.hcl': 'mock_provider "aws" {\n  alias = "eu"\n}\n' }, /test a\.tftest\.hcl/],
    [
      'blocks in JSON',
      {
        'main.tf': '',
        'main.tf.json': JSON.stringify({ provider: { aws: [{ alias: 'eu' }, { alias: 'us', a: 1 }] } }),
      },
      /aws\.eu is written in JSON[^]*aws\.us is written in JSON/,
    ],
    [
      'blocks that Terragrunt generates',
      { 'main.tf': '', 'terragrunt.hcl': generating.replace(bucket('eu'), PAIR) },
      /generate "more" writes aws\.eu and aws\.us\. Left alone/,
    ],
    ['a generated reference', { 'terragrunt.hcl': generating }, /unit adds more\.tf/],
  ]) {
    it(`leaves alone ${what}`, () => assertLeftAlone({ 'main.tf': PAIR, ...files }, RULE, reason, choices));
  }
});
