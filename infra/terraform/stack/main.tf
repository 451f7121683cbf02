# Deploys one of seismo's templates as a CloudFormation stack, and does the uploading that `sam deploy` would.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.46" }
  }
}

data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  infra = "${path.module}/../.."
  files = { pipeline = "template.yaml", release = "release.yaml", prompt-api = "prompt-api.yaml", source = "source.yaml" }
  text  = file("${local.infra}/${local.files[var.template]}")

  # What the template names by a relative path: its functions' zip, and a nested template.
  code_path   = try(regex("CodeUri: (\\S+)", local.text)[0], null)
  nested_path = try(regex("TemplateURL: (\\S+)", local.text)[0], null)
  parts = merge(
    local.code_path == null ? {} : { code = coalesce(var.code_zip, "${local.infra}/${local.code_path}") },
    local.nested_path == null ? {} : { nested = "${local.infra}/${local.nested_path}" },
  )

  folder     = "seismo/${var.name}"
  bucket_url = "https://s3.${data.aws_region.current.region}.${data.aws_partition.current.dns_suffix}/${var.artifact_bucket}"
  part_keys  = { for part, path in local.parts : part => "${local.folder}/${filesha256(path)}/${basename(path)}" }
  with_code  = replace(local.text, "/CodeUri: \\S+/", "CodeUri: s3://${var.artifact_bucket}/${lookup(local.part_keys, "code", "")}")
  packaged   = replace(local.with_code, "/TemplateURL: \\S+/", "TemplateURL: ${local.bucket_url}/${lookup(local.part_keys, "nested", "")}")
}

# Keys hold the content's hash, since CloudFormation sees a change only in a name. An old object is deleted only
# after the stack's update, whose rollback would need it.
resource "aws_s3_object" "part" {
  for_each = local.parts
  bucket   = var.artifact_bucket
  key      = local.part_keys[each.key]
  source   = each.value

  lifecycle {
    create_before_destroy = true
    # Where the file is says nothing, and differs from one checkout to the next.
    ignore_changes = [source]
  }
}

# From S3, a template may be 1 MB. In the request itself, it may be only 51,200 bytes.
resource "aws_s3_object" "template" {
  bucket  = var.artifact_bucket
  key     = "${local.folder}/${sha256(local.packaged)}/${local.files[var.template]}"
  content = local.packaged

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = var.name
  template_url = "${local.bucket_url}/${aws_s3_object.template.key}"
  parameters   = var.parameters
  tags         = var.tags
  # With the last of these, CloudFormation applies the SAM transform itself.
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]

  depends_on = [aws_s3_object.part]
}
