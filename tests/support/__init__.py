"""What several tests share: real servers and the programs behind them."""
