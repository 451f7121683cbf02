output "outputs" {
  description = "Every output of the template, by its own name, as in outputs.Data."
  value       = aws_cloudformation_stack.this.outputs
}

output "name" {
  description = "The stack's name."
  value       = aws_cloudformation_stack.this.name
}

output "region" {
  description = "The stack's region."
  value       = data.aws_region.current.region
}
