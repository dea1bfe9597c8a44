# The demo shop: three years of generated orders.

tables:
  sales: sales.parquet
  customers: customers.parquet
  products: products.parquet
  regions: regions.parquet

dimensions:
  customer:
    table: customers
    key: customer_id
    levels: {id: customer_id}
    attributes:
      card: {sql: card, order: "list_position(['none', 'silver', 'gold'], card)"}
      age_group: "(age // 10 * 10) || 's'"
      type: {sql: type, description: The kind of customer that the generator made}
  product:
    table: products
    key: product_id
    levels: {family: family, category: category, item: name}
    attributes: {brand: brand}
  region:
    table: regions
    key: region_id
    levels: {country: country, state: state, city: city}
  time: {calendar: true}
  basket:
    levels: {id: order_id}
    attributes: {channel: channel}

cubes:
  sales:
    table: sales
    description: A line for each product ordered or returned
    dimensions:
      customer: customer_id
      product: product_id
      region: region_id
      time: ordered_at
      basket:
    measures:
      revenue:
        sql: sum(quantity * unit_price * (1 - discount))
        format: "$,.0f"
        description: Net of discounts and returns
      units: sum(quantity)
      cost: {sql: sum(quantity * unit_cost), format: "$,.0f"}
      margin: {sql: (revenue - cost) / revenue, format: ".1%"}
      refunds:
        sql: -sum(quantity * unit_price * (1 - discount)) FILTER (WHERE quantity < 0)
        format: "$,.0f"
      return_rate: {sql: refunds / (revenue + refunds), format: ".1%"}
      orders: count(distinct order_id) FILTER (WHERE quantity > 0)
      customers: count(distinct customer_id)
      order_value: {sql: revenue / orders, format: "$,.2f"}
      year_on_year: {sql: "growth(revenue, time.year)", format: "+.1%"}
