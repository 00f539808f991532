"""Make a challenger that keeps within the churn budget."""
