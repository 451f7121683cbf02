# Deploys the source template to every account of some organisational units, and to each that joins them later.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.46" }
  }
}

locals {
  text = file("${path.module}/../../source.yaml")

  # A StackSet reports every parameter, so one that is left out would show as a change in every plan.
  # Only this section is decoded, since yamldecode refuses CloudFormation's tags.
  declared = yamldecode(regex("(?ms)^Parameters:.*?^Conditions:", local.text)).Parameters
  defaults = { for name, each in local.declared : name => tostring(each.Default) if can(each.Default) }
  central = {
    CentralStack  = var.central.name
    CentralRegion = var.central.region
    IngestRoleArn = var.central.outputs["IngestRoleArn"]
  }
}

resource "aws_cloudformation_stack_set" "this" {
  name             = var.name
  template_body    = local.text
  parameters       = merge(local.defaults, var.parameters, local.central)
  capabilities     = ["CAPABILITY_NAMED_IAM"]
  permission_model = "SERVICE_MANAGED"
  call_as          = var.call_as

  auto_deployment {
    enabled                          = true
    retain_stacks_on_account_removal = false
  }

  # By default a StackSet goes one account at a time, and stops at the first that fails.
  operation_preferences {
    failure_tolerance_percentage = 100
    max_concurrent_percentage    = 25
    region_concurrency_type      = "PARALLEL"
  }

  timeouts {
    update = "3h"
  }
}

resource "aws_cloudformation_stack_instances" "this" {
  stack_set_name = aws_cloudformation_stack_set.this.name
  regions        = var.regions
  call_as        = var.call_as

  deployment_targets {
    organizational_unit_ids = var.organizational_unit_ids
  }

  operation_preferences {
    failure_tolerance_percentage = 100
    max_concurrent_percentage    = 25
    region_concurrency_type      = "PARALLEL"
  }

  timeouts {
    create = "3h"
    update = "3h"
    delete = "3h"
  }
}
